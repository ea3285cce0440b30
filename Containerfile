# docs/install.md says how to build and run this.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package fanfare && install -D --strip target/release/fanfare /out/fanfare

FROM debian:bookworm-slim
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 fanfare \
    && useradd --no-log-init --uid 10001 --gid fanfare --home-dir /var/lib/fanfare --shell /usr/sbin/nologin fanfare \
    && install -d -m 700 -o fanfare -g fanfare /var/lib/fanfare
COPY --from=build /out/fanfare /usr/bin/fanfare

# A container's loopback cannot be reached from outside it.
ENV FANFARE_CONFIG=/etc/fanfare/fanfare.toml FANFARE_LISTEN=0.0.0.0:8080 FANFARE_LOG_FORMAT=json
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/fanfare
EXPOSE 8080
ENTRYPOINT ["fanfare"]
CMD ["serve"]
