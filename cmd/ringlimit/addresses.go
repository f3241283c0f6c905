package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/hashicorp/go-sockaddr"

	"github.com/ringlimit/ringlimit/node/ports"
)

// addresses says where a node listens and what it tells others.
type addresses struct {
	bind, peerBind     netip.Addr
	name, peer, client string
}

var loopback = netip.MustParseAddr("127.0.0.1")

func (f *serveCommand) addresses() (at addresses, err error) {
	if at.bind, err = f.bindAddress(); err != nil {
		return at, err
	}
	if f.Port == 0 {
		f.Port = ports.Free(at.bind)
	}
	host, hostname := at.bind.String(), at.bind.String()
	if at.bind.IsUnspecified() {
		private, _ := sockaddr.GetPrivateIP()
		public, _ := sockaddr.GetPublicIP()
		host = cmp.Or(private, public, loopback.String())
		hostname, _ = os.Hostname()
	}
	if at.peer, err = advertised("--advertise", cmp.Or(f.Advertise, host), f.Port); err != nil {
		return at, err
	}
	if at.client, err = advertised("--advertise-client", cmp.Or(f.AdvertiseClient, at.peer), f.Port); err != nil {
		return at, err
	}
	at.name, at.peerBind = at.peer, at.bind
	if f.Advertise == "" {
		at.name = hostPort(hostname, f.Port) // on a wildcard, the host's name outlasts its address
	}
	if len(f.ClusterSecret) == 0 {
		if !at.bind.IsLoopback() {
			if len(f.PeerRegion) > 0 {
				return at, errors.New("--peer-region needs --cluster-secret, even on one node: without it, no other region can reach this one")
			}
			at.peerBind = loopback
		}
		at.peer = hostPort(at.peerBind.String(), f.Port)
	}
	if !strings.HasSuffix(at.peer, ":"+strconv.Itoa(f.Port)) {
		return at, errors.New("--advertise must keep the port of --port; --advertise-client can map another")
	}
	return at, nil
}

func (f *serveCommand) bindAddress() (netip.Addr, error) {
	if f.Bind == "localhost" {
		return loopback, nil
	}
	bind, err := netip.ParseAddr(f.Bind)
	if err != nil {
		return bind, fmt.Errorf("--bind %q must be one IP address, such as 127.0.0.1 or 0.0.0.0", f.Bind)
	}
	if !bind.IsLoopback() && len(f.Requirepass) == 0 && f.Users == "" && f.ProtectedMode == "yes" {
		return bind, fmt.Errorf("--bind %s would let anyone on the network in: set --requirepass or --users, or --protected-mode no", bind)
	}
	return bind, nil
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// advertised completes a host, or checks a host:port.
func advertised(flag, given string, port int) (string, error) {
	host, portText, err := net.SplitHostPort(given)
	if err != nil {
		host, portText = strings.Trim(given, "[]"), strconv.Itoa(port)
	}
	ip, _ := netip.ParseAddr(host)
	badHost := host == "" || ip.IsUnspecified() || strings.ContainsAny(host, " ,/")
	if n, err := strconv.ParseUint(portText, 10, 16); err != nil || n == 0 || badHost {
		return "", fmt.Errorf("%s %q must be a host or host:port that others can reach", flag, given)
	}
	return net.JoinHostPort(host, portText), nil
}

func listen(flag string, bind netip.Addr, port int) (*net.TCPListener, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: bind.AsSlice(), Zone: bind.Zone(), Port: port})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, nil
}
