package routes

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/model"
	"github.com/ringlimit/ringlimit/node/yamlfile"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const defaultMaxOutput = 4096

func (d *draft) setAPI(name string) (err error) {
	d.API, err = model.ParseAPI(name)
	d.MaxOutput = defaultMaxOutput
	return cmp.Or(err, d.needResponse("api"))
}

func (d *draft) setMaxOutput(text string) error {
	if d.API == "" {
		return errors.New("max_output is for a route with an api")
	}
	tokens, err := limit.ParseCount(text)
	if err != nil {
		return fmt.Errorf("max_output %w", err)
	}
	d.MaxOutput = int64(tokens)
	return nil
}

// checkAPI refuses the other ways to say what a request costs.
func (d *draft) checkAPI(given map[string]yamlfile.Node) error {
	if d.API == "" {
		return nil
	}
	for _, name := range []string{"cost", "cost_header", "count_statuses"} {
		if !given[name].Blank() {
			return given[name].Errorf("a route with an api costs its tokens, so it takes no %s", name)
		}
	}
	if d.Unlimited {
		return given["limits"].Errorf("an unlimited route counts nothing, so it takes no api")
	}
	return nil
}
