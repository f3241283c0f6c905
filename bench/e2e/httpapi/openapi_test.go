package httpapi

import (
	"net/http"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const rules = `
units: [input]
rules: [{limits: 3/1h}]
policies:
  plan:
    per: [user, model]
    rules: [{service: chat, limits: 1000 input/calendar month}]
`

// Every field of a request is in some step.
var steps = []step{
	{"/v1/peek", `{"user":"a","service":"s"}`, 200, `{"allowed":true,"limit":3,`},
	{"/v1/check", `{"user":"a","service":"s","cost":2}`, 200, `"limit":3,"remaining":1,"retry_after_ms":0,`},
	{"/v1/check", `{"user":"a","service":"s","cost":{"cost":2}}`, 200, `{"allowed":false,"limit":3,"remaining":1,`},
	{"/v1/check", `{"user":"b","service":"chat","with":{"model":"big"},"cost":{"input":900},"id":"r","hold_ms":600000,"once":true}`,
		200, `"limit":"1000 input/calendar month","allowed":true,"remaining":100,`},
	{"/v1/settle", `{"user":"b","service":"chat","id":"r","cost":{"input":250}}`, 200, `{"settled":true}`},
	{"/v1/settle", `{"user":"b","service":"chat","id":"other"}`, 200, `{"settled":false}`},
	{"/v1/user?name=a", "", 200, `"denied":{`},
	{"/v1/user?name=b&service=chat&with.model=big", "", 200, `"used":250`},
	{"/v1/check", `{"user":"c","service":"s","limits":["7/1m"],"group":"g","account":"x","address":"10.0.0.1","policy":"default",
		"delay_ms":5,"and":[{"user":"d","service":"s","unless_listed":true}]}`, 200, `"limit":"7/1m"`},
	{"/v1/check", `{"user":"e","service":"s","and":[{"user":"a","service":"s","cost":2}]}`, 200, `{"allowed":false`},
	{"/v1/check", `{"user":"e","service":"s","cost":3,"force":true,"age_ms":1000}`, 200, `{"allowed":true`},
	{"/v1/peek", `{"user":"e","service":"s"}`, 200, `{"allowed":false`},

	{"/v1/check", `{"user":"a","service":"s","cots":1}`, 400, `unknown field '/cots'`},
	{"/v1/check", `{"user":"a","service":"s","cost":-1}`, 400, `'/cost' has the wrong type`},
	{"/v1/check", `{"user":"a","service":"s","cost":{"input":1.5}}`, 400, `'/cost/input' has the wrong type`},
	{"/v1/check", `{"user":"a"}`, 400, `service must be`},
	{"/v1/check", `{"user":`, 400, `not JSON`},
	{"/v1/check", `{"user":"a","service":"s","limits":["many"]}`, 400, `many`},
	{"/v1/check", `{"user":"a","service":"s","id":""}`, 400, `ID must be`},
	{"/v1/check", `{"user":"` + strings.Repeat("a", 64<<10) + `"}`, 413, `at most 65536 bytes`},
	{"/v1/settle", `{"user":"a","service":"s","id":"r","force":true}`, 400, `unknown field`},
	{"/v1/user?who=a", "", 400, `unknown parameter`},
	{"/v1/usage?policy=none", "", 400, `no policy`},
	{"/v1/usage", "", 400, `policy must be`},
	{"/v1/usage?policy=plan&cursor=columns", "", 400, `invalid cursor`},
}

func TestRepliesFitTheOpenAPIDocument(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{1, 2} {
		cluster := harness.ClusterFor(t, nodes, withAPI("--rules", writeFile(t, rules), "--cluster-redirect"))
		c := caller{Node: cluster.Nodes[0]}
		check := checkerFor(t, c)
		for i, s := range steps {
			check(s, caller{Node: cluster.Nodes[i%nodes]}.expect(t, s))
		}
		var pages string
		for cursor := ""; cursor != "0"; {
			s := step{"/v1/usage?policy=plan&partial=true&cursor=" + cursor, "", 200, `"used","model","unit"]`}
			page := c.expect(t, s)
			check(s, page)
			pages, cursor = pages+page, decode(t, page).(map[string]any)["cursor"].(string)
		}
		if strings.Count(pages, `,250,"big","input"]`) != 1 {
			t.Errorf("usage is %s", pages)
		}
	}
}

func decode(t *testing.T, text string) any {
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	harness.Check(t, err)
	return value
}

// checkerFor holds replies, and the requests that succeed, to the document that a node serves.
func checkerFor(t *testing.T, c caller) func(s step, reply string) {
	compiler := jsonschema.NewCompiler()
	harness.Check(t, compiler.AddResource("urn:api", decode(t, c.expect(t, step{"/v1/openapi.json", "", 200, "openapi"}))))
	validate := func(pointer, text string) {
		schema, err := compiler.Compile("urn:api#" + pointer + "/content/application~1json/schema")
		harness.Check(t, err)
		if err := schema.Validate(decode(t, text)); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
	return func(s step, reply string) {
		path, _, _ := strings.Cut(s.path, "?")
		operation := "/paths/" + strings.ReplaceAll(path, "/", "~1")
		switch {
		case s.status != http.StatusOK:
			validate("/components/responses/Error", reply)
		case s.body == "":
			validate(operation+"/get/responses/200", reply)
		default:
			validate(operation+"/post/requestBody", s.body)
			validate(operation+"/post/responses/200", reply)
		}
	}
}
