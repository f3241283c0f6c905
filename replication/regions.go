package replication

import (
	"context"
	"crypto/tls"
	"maps"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/replication/link"
	"github.com/ringlimit/ringlimit/replication/region"
)

// regionDialTimeout is short, since a dial that began during a cut may wait long after it has healed.
const regionDialTimeout = 1500 * time.Millisecond

// openRegions lets other regions in at the peer port. They prove another secret, so they can never be taken for members.
func (c *Cluster) openRegions() error {
	if len(c.Region.Seeds) == 0 {
		return nil
	}
	secure, err := link.AdmitRegions(c.tls, c.Region.Secrets)
	if err != nil {
		return err
	}
	c.hello.Region, c.hello.PeerRegions = c.Region.Name, slices.Sorted(maps.Keys(c.Region.Seeds))
	c.regions = region.NewService(c.Region, region.Host{
		Table: c.Table, Tenure: c.machine.Tenure, Now: c.Clock.Now, Scope: c.GlobalScope, Log: c.Log,
		Members: func() (addrs []string) {
			for _, peer := range c.View().Peers {
				addrs = append(addrs, peer.Addr)
			}
			return addrs
		},
		Dial: func(ctx context.Context, addr string) (*link.Link, error) { return c.dialRegion(ctx, secure, addr) },
	})
	return nil
}

func (c *Cluster) dialRegion(ctx context.Context, secure *tls.Config, addr string) (*link.Link, error) {
	conn, err := dialPeerPort(ctx, addr, regionDialTimeout)
	if err != nil {
		return nil, err
	}
	return link.Open(ctx, conn, secure, true, c.hello, timing)
}

func (c *Cluster) runRegions() {
	if c.regions != nil {
		c.regions.Run(c.ctx)
	}
}

// Regions describes each peer region, as this node sends to it.
func (c *Cluster) Regions() []region.Status {
	if c.regions == nil {
		return nil
	}
	return c.regions.Status()
}
