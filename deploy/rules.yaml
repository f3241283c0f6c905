# Sample rules. Serve them with `ringlimit --rules rules.yaml`, or store them with `ringlimit rules apply rules.yaml`.
# The first match wins: user+service, user, group+service, service, group, default.
rules:
  - limits: [100/10s] # the default
  - {service: login, limits: [5/1m, 20/1h]}
  - {group: premium, limits: [500/10s]}
  - {service: search, group: premium, limits: [1000/10s]}
  - {service: export, limits: [2/1m], shadow: true} # on trial: counts what it would deny
  - {user: healthcheck, limits: unlimited}
  - user: "007"
    service: export
    limits:
      - 0/1s # denies everything
groups:
  premium: [alice, bob]
