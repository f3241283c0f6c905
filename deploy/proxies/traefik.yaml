# Traefik asks the gateway about each request, then forwards it itself.
#   ringlimit-gateway --auth-listen 127.0.0.1:8081 --trusted-proxies 127.0.0.1
#   traefik --entrypoints.web.address=:8000 --providers.file.filename=traefik.yaml
# Behind a CDN, give its networks to the gateway's --trusted-proxies and also to Traefik, which otherwise drops X-Forwarded-For:
#   --entrypoints.web.forwardedHeaders.trustedIPs=203.0.113.0/24
http:
  routers:
    application:
      rule: PathPrefix(`/`)
      middlewares: [drop-identity, ringlimit]
      service: application
  middlewares:
    # The gateway believes these from here, so a client must not set them, even through a CDN.
    drop-identity:
      headers:
        customRequestHeaders:
          X-User: ""
          X-Group: ""
          X-Account: ""
          X-Forwarded-Host: ""
          X-Forwarded-Method: ""
          X-Forwarded-Uri: ""
    ringlimit:
      forwardAuth:
        address: http://127.0.0.1:8081/check
        trustForwardHeader: true
  services:
    application:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
