package harness

import "testing"

// Gateway is a running ringlimit-gateway.
type Gateway struct {
	*Process
	Addr, AdminAddr string
}

// GatewayFor starts a gateway for a test on free ports. Of the options it takes Args and Env.
func GatewayFor(t testing.TB, store string, o Options) *Gateway {
	t.Helper()
	g := &Gateway{Addr: Loopback(PortFor(t)), AdminAddr: Loopback(PortFor(t))}
	args := []string{BinaryFor(t, "ringlimit-gateway"), "--listen", g.Addr, "--admin-listen", g.AdminAddr, "--redis", store}
	g.Process = ProcessFor(t, Command{Args: append(args, o.Args...), Env: o.Env})
	Check(t, g.WaitAccepting(g.AdminAddr))
	return g
}
