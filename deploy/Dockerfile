# The node and the gateway, with no shell or libraries. From the root of the clone:
#   docker build -f deploy/Dockerfile -t ringlimit .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/ ./cmd/... && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
# A new volume takes its owner from this folder.
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
ENV PATH=/usr/local/bin RINGLIMIT_BIND=0.0.0.0 RINGLIMIT_DIR=/data
# Clients, gossip, peer links, HTTP.
EXPOSE 6379 7379 7379/udp 8379 9379
ENTRYPOINT ["ringlimit"]
