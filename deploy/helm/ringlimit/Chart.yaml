apiVersion: v2
name: ringlimit
description: An exact rate-limit store that speaks the Redis protocol, and its HTTP gateway
type: application
version: 0.1.0
kubeVersion: ">=1.31.0-0" # for a preStop sleep and trafficDistribution
