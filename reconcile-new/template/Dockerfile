ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUN_IMAGE=debian:bookworm-slim

FROM $BUILD_IMAGE AS build
__copy_framework__
WORKDIR /source
COPY . .
RUN cargo build --release

FROM $RUN_IMAGE
COPY --from=build /source/target/release/__name__ /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["__name__"]
CMD ["run"]
