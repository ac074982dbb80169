//! One suite for both servers: what passes on the real one is the truth that ours must match.

mod apply;
mod built_in;
mod custom;
mod differences;
mod garbage;
mod kubelets;
mod pods;
mod reads;
mod workloads;
mod writes;
