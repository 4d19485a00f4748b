# Both are of one Debian release, so that the binary finds the glibc that it was linked against.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-slim-trixie
# glibc, CA certificates and nothing else: no shell, no package manager.
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian13:nonroot

FROM ${BUILD_IMAGE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends curl && rustup component add llvm-tools
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    scripts/build-with-pgo && cp target/release/promprune /promprune
RUN mkdir /state

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="promprune" \
      org.opencontainers.image.description="Drops and merges high-cardinality broker metrics before Prometheus stores them" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /promprune /usr/local/bin/promprune
COPY LICENSE /usr/share/doc/promprune/LICENSE
# For --state-dir. A new volume that is mounted here takes this folder's owner.
COPY --from=build --chown=65532:65532 /state /var/lib/promprune
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
# Every address, IPv4 and IPv6.
ENV PROMPRUNE_LISTEN=:9779
EXPOSE 9779
ENTRYPOINT ["/usr/local/bin/promprune"]
CMD ["serve", "--config", "/etc/promprune/promprune.yaml"]
