image:
  repository: "" # required: where you pushed the image built from deploy/Dockerfile
  tag: "" # required
  pullPolicy: IfNotPresent
  pullSecrets: [] # such as [{name: registry}]

auth:
  # A Secret with the keys password, admin-password and cluster-secret. If none is named, the chart makes one and keeps
  # it across upgrades. Name one whenever the chart is rendered away from the cluster, as by Argo CD or `helm template`.
  existingSecret: ""
  # Those of the three keys for which nodes also accept the value of <key>-other. See docs/operating.md.
  rotating: []
  # A Secret whose key users.yaml names more credentials; a change needs no restart. See docs/credentials.md.
  usersSecret: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt, for TLS on the client port. The certificate must name
  # <name>.<namespace>.svc and *.<name>-headless.<namespace>.svc.
  existingSecret: ""

rules: # with neither, rules are embedded and changed by command
  file: "" # the text of a rules file, as from --set-file; a change reaches the nodes without a restart
  postgresSecret: "" # a Secret whose key url is a postgres:// URL

region: # for global policies; see docs/regions.md. Pods must be reachable from the other regions on port 8379.
  name: ""
  peers: {} # such as {us: ["ringlimit.us.example.com:6379"]}
  existingSecret: "" # a Secret whose key region-secret is the same in every region

node:
  count: 3
  replicas: 1 # copies of each partition besides its primary
  # Empty gives each pod the zone in its machine's label topology.kubernetes.io/zone. A name puts every pod in that one zone.
  zone: ""
  minZones: 2 # with fewer zones in reach, each gets one pod and the rest stay Pending
  preStopSeconds: 5 # for Services to stop sending new connections
  drainSeconds: 20 # for handing partitions on
  snapshotSeconds: 30 # for the last snapshot
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 1Gi} # half of it is for counts
  storage:
    size: 2Gi # for two snapshots and the log
    className: ""
  extraArgs: []
  extraEnv: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

gateway:
  enabled: false
  credentialSecret: "" # a Secret with the keys username and password, to use in place of the nodes' password
  upstreams: [] # such as ["http://app:3000"]
  routes: "" # the text of a routes file; a change reaches the gateways without a restart
  trustedProxies: [] # required: your ingress's or load balancer's networks, or [none]; with Istio's sidecar, 127.0.0.6 too
  # These answer another proxy, at the Service <name>-check. With either and no upstreams, the gateway's own proxy is off.
  forwardAuth:
    enabled: false # port 8081, for nginx, Caddy and Traefik
  envoy:
    enabled: false # port 8082, for Envoy and Istio
    config: {} # files of envoyproxy/ratelimit, as {config.yaml: its text}; a change needs no restart
    existingConfigMap: "" # or a ConfigMap that has them
    shadow: false # count, but refuse nothing
    tlsSecret: "" # a Secret with tls.crt and tls.key, for TLS on port 8082
  serviceType: ClusterIP
  count: 3 # the least, when autoscaling
  autoscaling:
    enabled: true
    maxCount: 30
    cpuPercent: 70
  drainDelaySeconds: 5
  drainSeconds: 25
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 512Mi}
  extraArgs: []
  extraEnv: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

sameZoneRouting: true # Services prefer pods in the caller's zone
podMonitor:
  enabled: false # needs the Prometheus Operator
  labels: {}
