# Sample rules. Serve them with `ringlimit --rules rules.yaml`, or store them with `ringlimit rules apply rules.yaml`.
# In each policy the first match wins: address, user+service, user, group+service, service, group, default.
units: [input, output] # that calls give, as in COST input 900
stored: [plan] # only a profile can give these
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
  budget: # in millionths of a dollar
    per: [account]
    prices:
      - {with: {model: "small-*"}, input: 0.15, output: 0.6}
      - {input: 3, output: 15}
    rules:
      - {service: chat, limits: [5M total, 200k input/1m]}
      - {service: chat, with: {plan: pro}, limits: [500M/calendar month, 2M input/1m]}
groups:
  premium: [alice, bob]
profiles:
  users: {key-1: {account: acme}}
  accounts: {acme: {plan: pro}}
