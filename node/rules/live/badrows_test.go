package live_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/rules/postgres/pgtest"
)

// badLimit passes the constraint, since PostgreSQL takes a zone in any letter case.
const badLimit = `'9/calendar day in Europe/BERLIN'`

var badRowTests = map[string]func(*testing.T, *cluster){
	"a bad row holds back only itself": func(_ *testing.T, c *cluster) {
		c.sql(`INSERT INTO ringlimit_rules (service, limits) VALUES ('good', '1/s'), ('bad', ` + badLimit + `)`)
		c.awaitError(`bad row (rule service=bad): limit "9/calendar day in Europe/BERLIN" names the unknown time zone`)
		c.awaitReply("RULE LIST", "rule service=good: 1/1s")
		c.node("a").expect("RULE SET UNLIMITED", "OK")
		c.sql(`DELETE FROM ringlimit_rules WHERE service = 'good'`)
		c.awaitReply("RULE LIST", "rule default: unlimited")
		c.awaitError("bad rows 1")
		c.node("b").expect("RULE DEL SERVICE bad", "0")
		c.awaitError("<nil>")
	},
	"a rule that turns bad stays, on a new node too": func(_ *testing.T, c *cluster) {
		c.replaceRules(someRules)
		c.sql(`UPDATE ringlimit_rules SET limits = ` + badLimit + ` WHERE service = 'login' AND user_id = ''`)
		c.awaitError("bad row (rule service=login)")
		c.start("c").expect("RULE EXPORT", someRules)
		c.stop("a", "b", "c")
		c.start("c").expect("RULE EXPORT", someRules)
		c.awaitError("bad row (rule service=login)")
		c.replaceRules(someRules)
		c.awaitError("<nil>")
		c.stop("c")
		c.start("d").expect("RULE EXPORT", someRules)
	},
	"what a new bad row replaces stays until it is mended": func(_ *testing.T, c *cluster) {
		c.sql(`INSERT INTO ringlimit_policies VALUES ('old'); INSERT INTO ringlimit_policy_rules (policy, limits) VALUES ('old', '1/s');
			INSERT INTO ringlimit_rules (limits) VALUES ('2/s')`)
		c.awaitLimits("u", "s", "2/1s")
		c.sql(`DELETE FROM ringlimit_policies; INSERT INTO ringlimit_policies VALUES ('new');
			INSERT INTO ringlimit_policy_rules (policy, limits) VALUES ('new', ` + badLimit + `)`)
		c.awaitError("bad rows 1, deletions that came with them 2")
		c.stop("b")
		c.node("a").expect("RULE DEL", "1")
		c.node("a").expect("RULE DEL POLICY old", "ERR the change is stored, but not yet in force: bad row...")
		c.start("b").expect("RULE LIST", "rule policy=old default: 1/1s")
		c.start("c").expect("RULE LIST", "rule policy=old default: 1/1s")
		c.sql(`INSERT INTO ringlimit_members VALUES ('u', 'g')`)
		c.awaitReply("GROUP LIST", "g")
		c.awaitReply("RULE LIST", "rule policy=old default: 1/1s")
		c.node("c").expect("RULE SET POLICY new LIMIT 3 1s", "OK")
		c.awaitReply("RULE LIST", "rule policy=new default: 3/1s")
		c.awaitError("<nil>")
	},
	"a policy that would switch off a lockout or another policy waits": func(t *testing.T, c *cluster) {
		c.sql(`INSERT INTO ringlimit_policies SELECT 'p' || n, 'address' FROM generate_series(1, 15) n;
			INSERT INTO ringlimit_policy_rules (policy, limits) VALUES ('p9', '1/s lockout 1h')`)
		const share = `UPDATE ringlimit_policies SET per = 'none' WHERE name = 'p9';`
		if err := pgtest.Exec(c.source, share); !strings.Contains(fmt.Sprint(err), "cannot have a lockout") {
			t.Error(err)
		}
		c.awaitExplained("ip:192.0.2.7 s", "p9:limits", "1/1s lockout 1h")
		c.sql(asReplica + share + `INSERT INTO ringlimit_policies VALUES ('a'); INSERT INTO ringlimit_rules (limits) VALUES ('2/s')`)
		c.awaitLimits("u", "s", "2/1s")
		c.awaitError("bad rows 2")
		c.awaitExplained("ip:192.0.2.7 s", "p9:count", "address ip:192.0.2.7")
		c.sql(`UPDATE ringlimit_policy_rules SET limits = '1/s'; DELETE FROM ringlimit_policies WHERE name = 'p1'`)
		c.awaitExplained("u s", "p9:count", "all callers")
		c.awaitExplained("u s", "a:rule", "none")
		c.awaitError("<nil>")
	},
}
