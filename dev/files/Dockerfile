# docker build -f deploy/Dockerfile -t example.com/acme/acme-manager:dev .
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin acme-manager

FROM docker.io/library/debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/acme-manager /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["acme-manager"]
