package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/resp/keypair"
)

// Before Kubernetes 1.35 nothing tells a pod its zone. But a Service's EndpointSlices name the zone of each of its pods,
// and reading them takes only a Role in the pod's own namespace.
const (
	serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount/"
	// zoneWait allows for a pod's address to reach the EndpointSlice, and for the API server to restart.
	zoneWait, zonePause = 2 * time.Minute, 500 * time.Millisecond
)

var errNoZoneLabel = errors.New("this pod's Kubernetes node lacks the label topology.kubernetes.io/zone")

// findZone fills in an empty --zone from --zone-from-service.
func (f *serveCommand) findZone(ctx context.Context, log *slog.Logger) error {
	if f.Zone != "" || f.ZoneFromService == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, zoneWait)
	defer cancel()
	client, request, err := endpointsRequest(ctx, f.ZoneFromService)
	if err != nil {
		return fmt.Errorf("the pod lacks the label topology.kubernetes.io/zone, and cannot ask Kubernetes for it: %w", err)
	}
	defer client.CloseIdleConnections()
	for logged := ""; ; time.Sleep(zonePause) {
		if f.Zone, err = askZone(client, request, f.Advertise); err == nil {
			return nil
		}
		if errors.Is(err, errNoZoneLabel) || ctx.Err() != nil {
			return fmt.Errorf("--zone-from-service %s: %w", f.ZoneFromService, err)
		}
		if err.Error() != logged {
			log.Info("waiting to learn this pod's zone", "service", f.ZoneFromService, "why", err)
			logged = err.Error()
		}
	}
}

func endpointsRequest(ctx context.Context, service string) (*http.Client, *http.Request, error) {
	token, tokenErr := os.ReadFile(serviceAccountDir + "token")
	namespace, namespaceErr := os.ReadFile(serviceAccountDir + "namespace")
	authority, authorityErr := keypair.ReadAuthority(serviceAccountDir + "ca.crt")
	if err := cmp.Or(tokenErr, namespaceErr, authorityErr); err != nil {
		return nil, nil, err
	}
	list := url.URL{
		Scheme:   "https",
		Host:     net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")),
		Path:     "/apis/discovery.k8s.io/v1/namespaces/" + string(namespace) + "/endpointslices",
		RawQuery: url.Values{"labelSelector": {"kubernetes.io/service-name=" + service}}.Encode(),
	}
	if list.Hostname() == "" {
		return nil, nil, errors.New("KUBERNETES_SERVICE_HOST is not set")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, list.String(), nil)
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority}}
	return &http.Client{Transport: transport, Timeout: 10 * time.Second}, request, nil
}

func askZone(client *http.Client, request *http.Request, address string) (string, error) {
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("listing EndpointSlices: %s", response.Status)
	}
	var list struct {
		Items []struct {
			Endpoints []struct {
				Addresses []string
				Zone      string
			}
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&list); err != nil {
		return "", err
	}
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if !slices.Contains(endpoint.Addresses, address) {
				continue
			}
			if endpoint.Zone == "" {
				return "", errNoZoneLabel
			}
			return endpoint.Zone, nil
		}
	}
	return "", fmt.Errorf("the Service does not list %s yet", address)
}
