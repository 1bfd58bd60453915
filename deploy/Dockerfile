# `cargo dev images` builds both images from this. By hand, from the repository's root:
#   docker build --file deploy/Dockerfile --target manager --tag example.com/acme/acme-manager:dev .
#   docker build --file deploy/Dockerfile --target fakecloud --tag example.com/acme/fakecloud:dev .

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Each alone: a build of the whole workspace would turn on the features that its tests need.
# No cache mount: checkouts would share it, and Cargo, which goes by dates, would take one's code for another's.
RUN cargo install --locked --path . --root out && \
    cargo install --locked --path fakecloud --root out

# The same Debian as above, for the same C library.
FROM docker.io/library/debian:bookworm-slim AS base
# For a cloud that is reached over https.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
USER 65532:65532

FROM base AS fakecloud
COPY --from=build /src/out/bin/fakecloud /usr/local/bin/
ENTRYPOINT ["fakecloud"]

FROM base AS manager
COPY --from=build /src/out/bin/acme-manager /usr/local/bin/
ENTRYPOINT ["acme-manager"]
