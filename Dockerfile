# The operator, and gpuctl for the health checks. Build with: docker build -t IMAGE .
# BASE_IMAGE needs only a C library that is as new as that of BUILD_IMAGE.
ARG BUILD_IMAGE=rust:1.95-trixie
ARG BASE_IMAGE=debian:trixie-slim

# To use programs that are built already: --build-context build=FOLDER, which has them in out/.
FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --locked --release --bin gpujob-operator --bin gpuctl --package gpujob-operator --package gpuctl \
    && install --strip -D --target-directory /out target/release/gpujob-operator target/release/gpuctl

# In a pod the operator trusts only the cluster's own certificate authority, so it needs no others.
FROM ${BASE_IMAGE}
COPY --from=build /out/ /usr/local/bin/
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 8080 9443
ENTRYPOINT ["/usr/local/bin/gpujob-operator"]
