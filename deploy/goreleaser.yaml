# `make dist` builds from this into dist/, and publishes nothing. Paths are from the root of the clone.
version: 2
project_name: ringlimit

snapshot:
  # A tagged commit has its tag's version; any other sorts after the tag before it.
  version_template: "{{ .Version }}{{ if ne .Summary .Tag }}+{{ .CommitTimestamp }}.{{ .ShortCommit }}{{ end }}"

builds:
  - &program
    id: ringlimit
    binary: ringlimit
    main: ./cmd/ringlimit
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *program
    id: ringlimit-gateway
    binary: ringlimit-gateway
    main: ./cmd/ringlimit-gateway

archives:
  - wrap_in_directory: true
    files: [README*, CHANGELOG*, docs/*, deploy/rules.yaml, deploy/systemd/*, deploy/proxies/*, deploy/prometheus/*, deploy/grafana/*]

nfpms:
  - formats: [deb]
    description: Exact rate-limit store that speaks the Redis protocol, and its HTTP gateway
    maintainer: ringlimit
    section: database
    dependencies: [passwd]
    contents:
      - {src: deploy/systemd/ringlimit.service, dst: /lib/systemd/system/ringlimit.service, file_info: {mode: 0644}}
      - {src: deploy/systemd/ringlimit.env, dst: /etc/ringlimit/ringlimit.env, type: config, file_info: {mode: 0600}}
      - {src: deploy/systemd/users.yaml, dst: /etc/ringlimit/users.yaml, type: config, file_info: {mode: 0640}}
      - {src: docs/*, dst: /usr/share/doc/ringlimit, file_info: {mode: 0644}}
    scripts:
      postinstall: deploy/deb/postinst
      preremove: deploy/deb/prerm

checksum:
  name_template: checksums.txt
