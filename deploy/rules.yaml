# Sample rules. Serve them with `ringlimit --rules rules.yaml`, or store them with `ringlimit rules apply rules.yaml`.
# In each policy the first match wins: address, user+service, user, group+service, service, group, default.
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
  - {address: 203.0.113.0/24, limits: [0/1s]}
policies: # a call must also pass each of these that has a rule for it
  plan: # one quota for all of an account's users
    per: [account]
    rules:
      - {service: llm, limits: [100000/calendar month, 5 concurrent]}
      - {service: llm, group: premium, limits: [5000000/calendar month, 50 concurrent]}
  capacity: # one cap that all users share
    per: [service]
    rules:
      - {service: render, limits: [50/1s burst 5]}
  guessing: # skips a call that has no address
    per: [address, service]
    rules:
      - {service: login, limits: [20/15m lockout 1h]}
      - {address: 10.0.0.0/8, limits: unlimited}
groups:
  premium: [alice, bob]
