# Envoy asks the gateway about each request, then forwards it itself.
#   ringlimit-gateway --envoy-listen 127.0.0.1:8082 --trusted-proxies 127.0.0.1
static_resources:
  listeners:
    - address:
        socket_address: {address: 0.0.0.0, port_value: 8000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: ingress
                use_remote_address: true # or a client's X-Forwarded-For would choose its bucket
                normalize_path: true
                route_config:
                  virtual_hosts:
                    - name: application
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: application}
                      rate_limits:
                        - actions:
                            - remote_address: {}
                            # The gateway reads this only if the peer is in --trusted-proxies, as a CDN would be.
                            - request_headers: {header_name: x-forwarded-for, descriptor_key: forwarded_for, skip_if_absent: true}
                            - request_headers: {header_name: access-control-request-method, descriptor_key: preflight, skip_if_absent: true}
                            - request_headers: {header_name: ":authority", descriptor_key: host, skip_if_absent: true}
                            - request_headers: {header_name: ":method", descriptor_key: method}
                            - request_headers: {header_name: ":path", descriptor_key: path}
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: ringlimit
                      # The gateway answers within this. Above its --store-timeout, a slow store gets all of that time.
                      timeout: 0.5s
                      rate_limited_as_resource_exhausted: true # for gRPC
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: ringlimit}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: application
      load_assignment:
        cluster_name: application
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3000}}}
    - name: ringlimit
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment:
        cluster_name: ringlimit
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8082}}}
