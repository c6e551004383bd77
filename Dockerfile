# The builder needs Go, a shell and /etc/ssl/certs/ca-certificates.crt.
ARG BUILDER=golang:1.26

FROM --platform=$BUILDPLATFORM ${BUILDER} AS build
ARG GOPROXY
WORKDIR /src
COPY go.mod go.sum ./
COPY internal/lake/iceberg/nosubstrait internal/lake/iceberg/nosubstrait
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
# These are the flags of the Makefile.
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -tags=disable_grpc_modules -ldflags "-s -w -X main.version=$VERSION" -o /image/sinkd ./cmd/sinkd
RUN mkdir -p /image/etc/ssl/certs /image/etc/sinkd /image/tmp /image/var/lib /state \
 && chmod 1777 /image/tmp \
 && cp /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ \
 && cp LICENSE /image/ \
 && echo 'sinkd:x:65532:65532::/var/lib/sinkd:/sbin/nologin' > /image/etc/passwd \
 && echo 'sinkd:x:65532:' > /image/etc/group

# Zone data is inside the binary.
FROM scratch
LABEL org.opencontainers.image.title="sinkd" \
      org.opencontainers.image.description="Moves Kafka topics into ClickHouse tables, Iceberg tables and Parquet files" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /state /var/lib/sinkd
USER 65532:65532
WORKDIR /var/lib/sinkd
ENV SINKD_HTTP_LISTEN=:9480
EXPOSE 9480
ENTRYPOINT ["/sinkd"]
CMD ["run", "-c", "/etc/sinkd/sinkd.yaml"]
