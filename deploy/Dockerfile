# From the repository's root:
#   docker build --file deploy/Dockerfile --target manager --tag example.com/acme/acme-manager:dev .
#   docker build --file deploy/Dockerfile --target fakecloud --tag example.com/acme/fakecloud:dev .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Each alone: a build of the whole workspace would turn on the features that its tests need.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target,id=acme-target,sharing=locked \
    cargo install --locked --path . --root out && \
    cargo install --locked --path fakecloud --root out

# The same Debian as above, for the same C library.
FROM debian:bookworm-slim AS base
# For a cloud that is reached over https.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
USER 65532:65532

FROM base AS fakecloud
COPY --from=build /src/out/bin/fakecloud /usr/local/bin/
ENTRYPOINT ["fakecloud"]

FROM base AS manager
COPY --from=build /src/out/bin/acme-manager /usr/local/bin/
ENTRYPOINT ["acme-manager"]
