# From the root of the repository: docker build --file deploy/Dockerfile --tag lapps .

FROM rust:1-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends jq
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked \
 && mkdir -p /out/bin /out/share/doc/lapps /out/share/lapps \
 && strip -o /out/bin/lapps target/release/lapps \
 && packaging/notices > /out/share/doc/lapps/THIRD-PARTY-NOTICES \
 && cp LICENSE-* /out/share/doc/lapps \
 && cp -r examples /out/share/lapps \
 && chmod -R a+rX /out

# Not a static image: C modules need a dynamic loader, and apt has many of them ready.
FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates curl \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin lapps \
 && install -d -o lapps -g lapps -m 0750 /var/lib/lapps
COPY --from=build /out /usr/local

# A number, as Kubernetes cannot tell from a name that it is not root.
USER 10001:10001
ENV LAPPS_LISTEN=0.0.0.0:5083 LAPPS_ADMIN=0.0.0.0:5084 LAPPS_DATA=/var/lib/lapps/data
# For the data folder. A new volume takes its owner from the image, and is writable under --read-only.
VOLUME /var/lib/lapps
EXPOSE 5083
# Not /readyz: Swarm replaces an unhealthy container, and would replace them all whenever the broker is away.
HEALTHCHECK --interval=5s --timeout=3s --start-period=30s \
  CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:5084/healthz"]
ENTRYPOINT ["lapps"]
CMD ["run", "/usr/local/share/lapps/examples/chat"]
