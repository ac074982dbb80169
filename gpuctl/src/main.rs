//! The command line of the GpuJob batch system.

fn main() -> std::process::ExitCode {
    gpuctl::main()
}
