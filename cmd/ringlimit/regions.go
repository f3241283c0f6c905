package main

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/replication/region"
)

type regionFlags struct {
	Region           string   `placeholder:"NAME" help:"This cluster's name among regions."`
	PeerRegion       []string `sep:";" placeholder:"NAME=HOST:PORT,..." help:"Another region and some of its nodes, by their --port. Global policies count its hits too. Repeat it for each region."`
	RegionSecret     []string `sep:"none" placeholder:"SECRET" help:"Authenticates and encrypts traffic between regions. Give two to rotate it."`
	RegionSecretFile string   `placeholder:"FILE" help:"File with the secret, or two, one a line."`

	regions region.Settings
}

var regionName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)

// checkRegions fills in regions.
func (f *regionFlags) checkRegions(clusterSecrets []string) error {
	secrets, err := readSecrets("--region-secret", f.RegionSecret, f.RegionSecretFile)
	f.regions = region.Settings{Name: f.Region, Secrets: secrets, Seeds: map[string][]string{}}
	switch {
	case err != nil || len(f.PeerRegion) == 0:
		return err
	case !regionName.MatchString(f.Region):
		return errors.New("--peer-region needs --region, a name of 1 to 64 letters, digits, dots, dashes and underscores")
	case len(secrets) == 0:
		return errors.New("--peer-region needs --region-secret")
	case slices.ContainsFunc(secrets, func(s string) bool { return slices.Contains(clusterSecrets, s) }):
		return errors.New("--region-secret must differ from --cluster-secret, which no other region may hold")
	}
	for _, text := range f.PeerRegion {
		if err := f.addPeerRegion(text); err != nil {
			return fmt.Errorf("--peer-region %q: %w", text, err)
		}
	}
	return nil
}

func (f *regionFlags) addPeerRegion(text string) error {
	name, seeds, found := strings.Cut(text, "=")
	switch name = strings.TrimSpace(name); {
	case !found || !regionName.MatchString(name):
		return errors.New("write a region's name and some of its nodes, such as us=10.1.0.5:6379,10.1.0.6:6379")
	case name == f.Region:
		return errors.New("that is this region's own name")
	case strings.Contains(seeds, "="):
		return errors.New("repeat the flag for each region, or put a semicolon between them")
	}
	for seed := range strings.SplitSeq(seeds, ",") {
		seed = strings.TrimSpace(seed)
		_, port, err := net.SplitHostPort(seed)
		if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
			return fmt.Errorf("%q is not host:port", seed)
		}
		f.regions.Seeds[name] = append(f.regions.Seeds[name], seed)
	}
	return nil
}
