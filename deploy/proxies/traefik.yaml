# Traefik asks the gateway about each request, then forwards it itself.
#   ringlimit-gateway --auth-listen 127.0.0.1:8081 --trusted-proxies 127.0.0.1
#   traefik --entrypoints.web.address=:8000 --providers.file.filename=traefik.yaml
http:
  routers:
    application:
      rule: PathPrefix(`/`)
      middlewares: [drop-identity, ringlimit]
      service: application
  middlewares:
    # The gateway believes its --user-header and --group-header from here, so a client must not set them.
    drop-identity:
      headers:
        customRequestHeaders:
          X-User: ""
          X-Group: ""
    ringlimit:
      forwardAuth:
        address: http://127.0.0.1:8081/check
        trustForwardHeader: false
  services:
    application:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
