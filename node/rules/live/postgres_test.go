package live_test

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/live"
	"github.com/ringlimit/ringlimit/node/rules/postgres/pgtest"
)

func (c *cluster) sql(statements string) {
	c.t.Helper()
	check(c.t, pgtest.Exec(c.source, statements))
}

const asReplica = `SET session_replication_role = replica; `

const dropTables = `DROP TABLE ringlimit_rules, ringlimit_members, ringlimit_changes, ringlimit_state`

var postgresTests = map[string]func(*testing.T, *cluster){
	"plain SQL takes effect": func(_ *testing.T, c *cluster) {
		c.sql(`INSERT INTO ringlimit_rules (service, limits) VALUES ('a', '5/min, 1000 / 1h'), ('b', 'Unlimited');
			INSERT INTO ringlimit_members VALUES ('007', 'gold')`)
		c.awaitReply("RULE LIST", "rule service=a: 5/1m, 1000/1h; rule service=b: unlimited")
		c.awaitReply("GROUP LIST gold", "007")
		c.sql(`UPDATE ringlimit_rules SET service = 'c', shadow = true WHERE service = 'a';
			DELETE FROM ringlimit_rules WHERE service = 'b'; UPDATE ringlimit_members SET user_id = '008'`)
		c.awaitReply("RULE LIST", "shadow service=c: 5/1m, 1000/1h")
		c.awaitReply("GROUP LIST gold", "008")
		c.sql(`INSERT INTO ringlimit_rules (user_id, limits) SELECT n, n || '/s' FROM generate_series(1, 12000) n`)
		c.awaitLimits("12000", "s", "12000/1s")
		c.sql(`TRUNCATE ringlimit_rules`)
		c.awaitReply("RULE LIST", "")
	},
	"plain SQL writes policies": func(t *testing.T, c *cluster) {
		c.sql(`INSERT INTO ringlimit_policies VALUES ('plan', 'Account'), ('cap', 'none');
			INSERT INTO ringlimit_policy_rules (policy, limits) VALUES ('plan', '9/calendar day in Europe/Berlin, 5 concurrent')`)
		c.awaitExplained("u s", "plan:limits", "9/calendar day in Europe/Berlin, 5 concurrent")
		c.sql(`INSERT INTO ringlimit_policy_rules (address, limits) VALUES ('192.0.2.7', '0/s'), ('2001:db8::/32', '1/s');
			INSERT INTO ringlimit_rules (limits) VALUES ('60 calls/1m')`)
		c.awaitLimits("ip:192.0.2.7", "s", "0/1s")
		c.sql(`DELETE FROM ringlimit_policy_rules WHERE address = '192.0.2.7'`)
		c.awaitLimits("ip:192.0.2.7", "s", "60 calls/1m")
		for statement, cause := range map[string]string{
			`ringlimit_policy_rules (policy, limits) VALUES ('typo', '1/s')`:                            "policy_is_in_ringlimit_policies",
			`ringlimit_policy_rules (limits) VALUES ('1/s')`:                                            "go_in_ringlimit_rules",
			`ringlimit_policies VALUES ('p', 'user, User')`:                                             "per_is_none_or_up_to_six",
			`ringlimit_rules (user_id, limits) VALUES ('ip:10.0.0.0/8', '0/1s')`:                        "give the rule an address",
			`ringlimit_rules (user_id, limits) VALUES ('u', '5000000000/1m')`:                           "must have a count from 0 to 4000000000",
			`ringlimit_policy_rules (policy, limits) VALUES ('plan', '1/calendar day in Mars/Olympus')`: "not recognized",
			`ringlimit_policy_rules (policy, limits) VALUES ('cap', '1/s lockout 1h')`:                  "policy cap: a count that all callers share",
			`ringlimit_policies SELECT 'p' || n FROM generate_series(1, 14) n`:                          "at most 16 policies",
		} {
			if err := pgtest.Exec(c.source, "INSERT INTO "+statement); !strings.Contains(fmt.Sprint(err), cause) {
				t.Errorf("%s gave %v", statement, err)
			}
		}
		c.sql(`DELETE FROM ringlimit_policies`)
		c.awaitReply("RULE LIST", "rule default: 60 calls/1m; rule address=2001:db8::/32: 1/1s")
		c.awaitError("<nil>")
	},
	"lost tables are filled with the members in force": func(_ *testing.T, c *cluster) {
		c.replaceRules(somePolicies)
		c.sql(dropTables)
		c.awaitError("tables are missing")
		c.node("a").apply("rules: []")
		c.awaitReply("RULE EXPORT", "rules: []\ngroups:\n  pro:\n    - acme\n")
	},
	"a large apply is all or nothing": func(t *testing.T, c *cluster) {
		var entries rules.Batch
		for i := range 25_000 {
			entries.Add(rules.Entry{Key: rules.Key{User: fmt.Sprint(i)}})
		}
		c.sql(`CREATE SEQUENCE rows; ALTER TABLE ringlimit_rules ADD CONSTRAINT late CHECK (nextval('rows') <> 24000)`)
		if got := c.node("a").applyTable(rules.NewTable(entries)); !strings.HasPrefix(got, "ERR nothing was changed") {
			t.Fatalf("%.200s", got)
		}
		if got := c.node("b").applyTable(rules.NewTable(entries)); !strings.HasSuffix(got, "25000 added, 0 changed, 0 removed") {
			t.Fatalf("%.200s", got)
		}
		c.await("25000", func(n *node) string { return fmt.Sprint(n.Health().Rules) })
	},
	"an editor needs rights on two tables only": func(_ *testing.T, c *cluster) {
		c.sql(`CREATE ROLE editor; GRANT ALL ON ringlimit_rules, ringlimit_members TO editor; SET ROLE editor; SET search_path = '';
			INSERT INTO public.ringlimit_rules (limits) VALUES ('3/s')`)
		c.awaitLimits("u", "s", "3/1s")
	},
	"a name that is not text is refused": func(_ *testing.T, c *cluster) {
		c.node("a").expect("GROUP ADD g fine", `ERR nothing was changed: member user="\xff": PostgreSQL holds only...`, "\xff")
		c.awaitReply("GROUP LIST", "")
	},
	"concurrent writes all arrive": func(t *testing.T, c *cluster) {
		var writers sync.WaitGroup
		for i := range 20 {
			writers.Go(func() {
				if err := pgtest.Exec(c.source, fmt.Sprintf(`INSERT INTO ringlimit_members VALUES ('sql%d', 'g')`, i)); err != nil {
					t.Error(err)
				}
			})
			writers.Go(func() { c.node(c.names()[i%2]).do(fmt.Sprint("GROUP ADD g command", i)) })
		}
		writers.Wait()
		c.await("40", func(n *node) string { return fmt.Sprint(n.Health().Members) })
	},
	"lost tables are not taken for no rules": func(_ *testing.T, c *cluster) {
		for _, text := range []string{someRules, "rules: []\n"} {
			c.replaceRules("rules:\n  - {limits: [1/1s]}\n")
			c.sql(dropTables)
			c.awaitError("tables are missing")
			c.awaitLimits("u", "s", "1/1s")
			c.replaceRules(text)
			c.awaitError("<nil>")
		}
	},
	"nor are the tables that a new node makes in their place": func(t *testing.T, c *cluster) {
		c.replaceRules(someRules)
		c.sql(dropTables)
		fresh := c.open("c")
		c.await("lost", func(*node) string {
			return map[bool]string{true: "lost"}[strings.Contains(fmt.Sprint(fresh.Missing()), "has lost those that")]
		})
		a := c.node("a")
		a.expect("RULE SET UNLIMITED", "ERR nothing was changed: the ringlimit tables were made anew...")
		a.expect("RULE EXPORT", someRules)
		if got := a.apply(someRules); !strings.HasSuffix(got, "9 added, 0 changed, 0 removed") {
			t.Fatal(got)
		}
		check(t, fresh.catchUpWithin(time.Minute))
		c.awaitReply("RULE EXPORT", someRules)
	},
	"rows loaded without the triggers take effect when those return": func(_ *testing.T, c *cluster) {
		c.replaceRules(someRules)
		const load = `ALTER TABLE ringlimit_rules DISABLE TRIGGER USER; TRUNCATE ringlimit_rules;`
		const finish = `INSERT INTO ringlimit_rules (limits) VALUES ('%d/s'); ALTER TABLE ringlimit_rules ENABLE TRIGGER USER`
		c.sql(load)
		c.awaitError("triggers are missing or disabled")
		c.awaitReply("RULE EXPORT", someRules)
		c.sql(fmt.Sprintf(finish, 8))
		c.awaitReply("RULE LIST", "rule default: 8/1s")
		c.sql(load + fmt.Sprintf(finish, 9))
		c.awaitReply("RULE LIST", "rule default: 9/1s")
		c.awaitError("<nil>")
		c.sql(asReplica + `UPDATE ringlimit_rules SET limits = '10/s'`)
		c.awaitReply("RULE LIST", "rule default: 10/1s")
		c.sql(`DROP TABLE ringlimit_members`)
		c.awaitError("tables are incomplete")
	},
	"changes of a replica session take effect": func(_ *testing.T, c *cluster) {
		c.sql(asReplica + `INSERT INTO ringlimit_rules (limits) VALUES ('3/s')`)
		c.awaitLimits("u", "s", "3/1s")
		c.sql(asReplica + `INSERT INTO ringlimit_members VALUES ('u', 'g')`)
		c.awaitReply("GROUP LIST g", "u")
		c.sql(asReplica + `INSERT INTO ringlimit_policies VALUES ('p', 'account')`)
		c.awaitExplained("u s", "p:count", "account u")
		c.sql(`DELETE FROM ringlimit_members; ` + asReplica + `INSERT INTO ringlimit_policy_rules (policy, limits) VALUES ('p', '4/s')`)
		c.awaitExplained("u s", "p:limits", "4/1s")
		c.sql(asReplica + `TRUNCATE ringlimit_rules`)
		c.awaitReply("RULE LIST", "rule policy=p default: 4/1s")
		c.awaitError("<nil>")
	},
	"a newer schema still serves": func(_ *testing.T, c *cluster) {
		c.sql(`ALTER TABLE ringlimit_rules ADD note text; UPDATE ringlimit_state SET schema_version = 99`)
		c.start("c").expect("RULE SET LIMIT 4 1s", "OK")
		c.awaitLimits("u", "s", "4/1s")
	},
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	tests := maps.Clone(postgresTests)
	maps.Copy(tests, badRowTests)
	maps.Copy(tests, attributeTests)
	runTogether(t, tests, func(t *testing.T, test func(*testing.T, *cluster)) {
		c := newCluster(t, server.NewDatabase())
		for _, n := range []*node{c.open("a"), c.open("b")} { // both find no schema
			check(t, n.catchUpWithin(time.Minute))
		}
		test(t, c)
	})
}

func TestSchema1IsMigrated(t *testing.T) {
	t.Parallel()
	dump, err := os.ReadFile("testdata/schema1.sql")
	check(t, err)
	c := newCluster(t, pgtest.Start(t).NewDatabase())
	c.sql(string(dump))
	c.sql(`INSERT INTO ringlimit_rules (service, limits) VALUES ('bad', '5000000000/1m')`)
	for _, n := range []*node{c.open("a"), c.open("b")} {
		check(t, n.catchUpWithin(time.Minute))
		n.expect("RULE EXPORT", releasedRules)
	}
	c.sql(`INSERT INTO ringlimit_rules VALUES ('', '', 'login', false, '6/1m')
		ON CONFLICT (user_id, group_name, service, shadow) DO UPDATE SET limits = excluded.limits;
		UPDATE ringlimit_rules SET limits = '1/s' WHERE user_id <> ''`)
	c.awaitLimits("bob", "login", "6/1m")
	c.awaitError("bad row (rule service=bad)")
	c.replaceRules(somePolicies)
	c.awaitError("<nil>")
}

func TestSchema2IsMigrated(t *testing.T) {
	t.Parallel()
	c := newCluster(t, pgtest.Start(t).NewDatabase())
	for _, released := range []string{"001", "002"} {
		script, err := os.ReadFile("../postgres/migrations/" + released + ".sql")
		check(t, err)
		c.sql(string(script))
	}
	c.sql(`UPDATE ringlimit_state SET schema_version = 2;
		INSERT INTO ringlimit_rules (service, limits) VALUES ('good', '5/min'), ('bad', '5000000000/1m');
		INSERT INTO ringlimit_members VALUES ('acme', 'pro');
		INSERT INTO ringlimit_policies VALUES ('plan', 'account'), ('cap', 'none');
		INSERT INTO ringlimit_policy_rules (policy, group_name, limits) VALUES
			('plan', 'pro', '9/calendar month from 15'), ('plan', 'bad', '9/calendar fortnight'), ('cap', '', '7/s lockout 1h')`)
	c.start("a")
	c.start("b")
	c.awaitReply("RULE LIST", "rule service=good: 5/1m; rule policy=cap default: 7/1s lockout 1h; "+
		"rule policy=plan group=pro: 9/calendar month from 15")
	c.awaitReply("GROUP LIST pro", "acme")
	c.awaitError("bad rows 2")
	c.sql(`UPDATE ringlimit_rules SET limits = '6/1m' WHERE service = 'bad'; DELETE FROM ringlimit_policy_rules WHERE group_name = 'bad'`)
	c.awaitLimits("u", "bad", "6/1m")
	c.awaitError("policy cap: a count that all callers share")
	c.node("a").expect("RULE SET POLICY cap LIMIT 7 1s", "OK")
	c.replaceRules(someAttributes)
	c.awaitError("<nil>")
}

// TestLogicalReplication has nodes follow a subscriber, whose publisher sends the rules' tables, or all.
func TestLogicalReplication(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	const seven = "ringlimit_rules, ringlimit_members, ringlimit_policies, ringlimit_policy_rules, " +
		"ringlimit_attribute_rules, ringlimit_profiles, ringlimit_names"
	const addIdentity = `ALTER TABLE ringlimit_policy_rules ADD id uuid NOT NULL UNIQUE DEFAULT gen_random_uuid();
		ALTER TABLE ringlimit_policy_rules REPLICA IDENTITY USING INDEX ringlimit_policy_rules_id_key`
	for slot, tables := range map[string]string{"seven": seven, "nine": seven + ", ringlimit_changes, ringlimit_state"} {
		publisher, subscriber := newCluster(t, server.NewDatabase(), "a"), newCluster(t, server.NewDatabase(), "a")
		publisher.sql(addIdentity)
		subscriber.sql(addIdentity)
		publisher.sql(`CREATE PUBLICATION rules FOR TABLE ` + tables)
		publisher.sql(`SELECT pg_create_logical_replication_slot('` + slot + `', 'pgoutput')`)
		subscriber.sql(fmt.Sprintf(`CREATE SUBSCRIPTION %s CONNECTION '%s' PUBLICATION rules WITH (create_slot = false, copy_data = false)`,
			slot, publisher.source))
		for _, text := range []string{somePolicies, strings.Replace(somePolicies, "500/1m", "400/1m", 1), someAttributes, someRules} {
			publisher.replaceRules(text)
			subscriber.awaitReply("RULE EXPORT", text)
		}
		subscriber.awaitError("<nil>")
	}
}

func TestBehindPgBouncer(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	c := newCluster(t, server.BehindPooler(server.NewDatabase()), "a", "b", "c")
	c.replaceRules(somePolicies)
	c.replaceRules(someRules)
	policyCommands(t, c)
	c.awaitError("<nil>")
	if strings.Contains(c.log(), "level=ERROR") {
		t.Error(c.log())
	}
}

func TestPostgresOutage(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	c := newCluster(t, server.NewDatabase(), "a", "b")
	c.replaceRules(someRules)
	server.Kill()
	c.awaitError("failed to connect")
	c.stop("b")
	c.start("b").expect("RULE EXPORT", someRules)
	c.node("b").expect("RULE SET UNLIMITED", "ERR nothing was changed...")
	c.node("b").expect("RULE SET USER u LIMIT 1 1s FOR 1h", "OK")
	c.awaitLimits("u", "s", "1/1s")

	fresh := c.open("c")
	if fresh.catchUpWithin(2500*time.Millisecond) == nil {
		t.Fatal("a node that never had the rules became ready")
	}
	shown := fmt.Sprint(c.log(), fresh.Missing(), fresh.Health(), c.node("a").do("RULE DEL"))
	if strings.Contains(shown, pgtest.Password) || !strings.Contains(shown, "waiting for the rules") {
		t.Errorf("the password is shown, or the cause is not:\n%s", shown)
	}
	server.Restart()
	check(t, fresh.catchUpWithin(time.Minute))
	c.sql(`UPDATE ringlimit_rules SET limits = '7/s' WHERE service = 'login' AND user_id = ''`)
	c.awaitLimits("bob", "login", "7/1s")
	c.awaitError("<nil>")
}

func TestMistypedURLKeepsItsPassword(t *testing.T) {
	for _, source := range []string{
		"postgres://u:hunter2@127.0.0.1:port/db", "postgres://u:x@hunter2@127.0.0.1/db", "postgres://u:1/hunter2@127.0.0.1/db",
		"postgres://u:hunter2%zz@127.0.0.1/db", "postgres://127.0.0.1/db?password=hunter2&sslmode=wrong",
		"postgress://u:hunter2@127.0.0.1/db", "postgres:/u:hunter2@127.0.0.1/db", "host=127.0.0.1 password=hunter2",
	} {
		_, err := live.Open(live.Config{Cluster: new(node), Source: source, Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)})
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", source, err)
		}
	}
}
