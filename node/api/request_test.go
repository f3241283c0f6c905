package api

import (
	"maps"
	"testing"
)

func TestANullCostIsLeftOut(t *testing.T) {
	for text, want := range map[string]costs{
		`null`:                      nil,
		`{"cost":null}`:             nil,
		`{"input":null,"output":0}`: {"output": 0},
	} {
		var s settlement
		if err := parse([]byte(`{"cost":`+text+`}`), &s); err != nil || !maps.Equal(s.Cost, want) {
			t.Errorf("%s gave %v and error %v, want %v", text, s.Cost, err, want)
		}
	}
}
