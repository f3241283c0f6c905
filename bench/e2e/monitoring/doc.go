// Package monitoring tests what an operator watches, on real nodes: metrics and alerts in Prometheus, the throttle
// log, RATELIMIT.TOP, and the status page in Chromium.
package monitoring
