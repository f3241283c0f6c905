package monitoring

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A visit is a tab on the status page of the first of three nodes.
type visit struct {
	*tab
	nodes   []*harness.Node
	options harness.Options
}

// Both schemes load the page, refresh it, look a user up and log in again. They share the steps that are only the page's.
func TestStatusPage(t *testing.T) {
	for scheme, steps := range map[string][]func(*visit){
		"http": {
			(*visit).aUserAlone, (*visit).callersLimits, (*visit).exactFigures, (*visit).aRaisedLimit, (*visit).agreementWithPeek,
			(*visit).deniedCalls, (*visit).oddNames, (*visit).manyRules, (*visit).linksAndBack, (*visit).aLongList,
			(*visit).theKeyboard, (*visit).smallScreens,
		},
		"https": {(*visit).aNodeDies},
	} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			v := startVisit(t, scheme)
			checkConsole := v.watchConsole()
			v.open("")
			v.awaitText("#verdict, #top", `^Healthy\|Nobody was throttled`)
			v.namesStayText()
			for _, step := range steps {
				step(v)
			}
			checkConsole()
			v.aChangedPassword()
		})
	}
}

func TestAStoppingNodeCallsNoPeerDown(t *testing.T) {
	t.Parallel()
	v := startVisit(t, "http")
	v.open("#user=alice")
	v.awaitText("#verdict, #report h3 .tag", `^Healthy\|no denial on record$`)
	harness.Check(t, v.nodes[0].Stop())
	v.awaitText("#verdict", "^No answer from this node")
	v.awaitText("#partitions", "^3 of 3 up")
	v.await("document.body.textContent.includes('context canceled')", "false")
}

func TestThePageNamesRegionsAndAllPartsOfTheRules(t *testing.T) {
	t.Parallel()
	options := harness.Options{Password: "secret", Args: []string{"--region", "eu"}}
	v := &visit{openTab(t), []*harness.Node{harness.NodeFor(t, options)}, options}
	for _, command := range []string{
		"UNIT ADD input", "POLICY SET budget PER account GLOBAL PRICE input=0.15~with~model=small-* PRICE input=3",
		"POLICY SET provider PER model FAIR account", "RULE SET POLICY provider WITH plan pro LIMIT 20/1m WEIGHT 3",
		"PROFILE SET USER key-1 account acme", "PROFILE SET ACCOUNT acme plan pro",
	} {
		v.setRule("RATELIMIT." + command)
	}
	v.open("")
	v.awaitText("#self", `^seen from \S+ in region eu · `)
	v.awaitText("#rules th, #rules td", "^"+regexp.QuoteMeta(strings.Join([]string{
		"Policy default per user, service", "everyone|any|100/10sbuilt in",
		"Policy budget per account global", "price input=0.15 with model=small-*", "price input=3",
		"Policy provider per model, fair by account", "everyone with plan=pro|any|20/1m; weight 3",
		"Profiles", "key-1|any|account=acme", "account acme|any|plan=pro",
	}, "|"))+"$")
	v.awaitText(".node span", `\|lag 0 ms\|`)
	v.await("(import('./draw.js').then(draw => window.lags = [999, 1000, 83400].map(draw.lag)), window.lags)", `^lag 999 ms,lag 1 s,lag 83 s$`)
}

func TestThePageNamesTheRuleThatDenied(t *testing.T) {
	t.Parallel()
	options := harness.Options{Password: "secret"}
	v := &visit{openTab(t), []*harness.Node{harness.NodeFor(t, options)}, options}
	v.setRule("RATELIMIT.POLICY SET cap PER service")
	for _, rule := range []string{
		"GROUP a LIMIT 1/1h", "GROUP b LIMIT 1/1h", "GROUP c LIMIT 1/1h", "ADDRESS 198.51.100.0/24 LIMIT 0/1h", "POLICY cap SERVICE img LIMIT 1/1h",
	} {
		v.setRule("RATELIMIT.RULE SET " + rule)
	}
	v.open("")
	for _, c := range []struct{ user, options, want string }{
		{"member", "s GROUP b", `blocked for \w+\|.*\|rule group=b: 1/1h$`},
		{"far", "s ADDRESS 198.51.100.4", `always denied\|.*\|rule address=198.51.100.0/24: 0/1h$`},
		{"painter", "img", `blocked for \w+\|Denied \w+ ago by cap, shared by all callers\.\|rule policy=cap service=img: 1/1h\|`},
	} {
		v.send(2, "RATELIMIT "+c.user+" "+c.options)
		v.lookUp(c.user)
		v.awaitText("#report h3 .name, #report h3 .tag, .calls .why, .counts .source", "^"+c.user+`\|`+c.want)
	}
}

func startVisit(t *testing.T, scheme string) *visit {
	options := harness.Options{Password: "secret"}
	var flags []chromedp.ExecAllocatorOption
	if scheme == "https" {
		options.TLS = harness.CertificatesFor(t)
		key := sha256.Sum256(options.TLS.Leaf().RawSubjectPublicKeyInfo)
		flags = append(flags, chromedp.Flag("ignore-certificate-errors-spki-list", base64.StdEncoding.EncodeToString(key[:])))
	}
	return &visit{openTab(t, flags...), harness.ClusterFor(t, 3, options).Nodes, options}
}

// open loads the page afresh.
func (v *visit) open(hash string) {
	url := strings.Replace(v.nodes[0].URL("/"+hash), "//", "//me:"+v.options.Password+"@", 1)
	if v.options.TLS != nil {
		url = strings.Replace(url, "http:", "https:", 1)
	}
	v.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

// send cuts a command at its spaces, and makes each ~ a space. It goes to the page's node, which has new rules at once.
func (v *visit) send(times int, command string) {
	v.t.Helper()
	call(v.t, v.nodes[0], times, wordsOf(command)...)
}

func wordsOf(command string) (words []any) {
	for word := range strings.FieldsSeq(command) {
		words = append(words, strings.ReplaceAll(word, "~", " "))
	}
	return words
}

// setRule waits until every node has the rule.
func (v *visit) setRule(command string) {
	v.send(1, command)
	for _, node := range v.nodes[1:] {
		first, other := v.nodes[0].ClientFor(v.t), node.ClientFor(v.t)
		harness.Check(v.t, harness.Eventually(func() error {
			if want := first.Do(v.t.Context(), "RATELIMIT.RULE", "EXPORT").Val(); other.Do(v.t.Context(), "RATELIMIT.RULE", "EXPORT").Val() != want {
				return fmt.Errorf("%s lacks %s", node.Addr(), command)
			}
			return nil
		}))
	}
}

// lookUp fills in the form with user, service, account and address, as far as they are given.
func (v *visit) lookUp(values ...string) {
	for i, field := range []string{"user", "service", "account", "address"} {
		v.await(fmt.Sprintf("document.forms.lookup.%s.value = %q", field, append(values, "", "", "")[i]), "")
	}
	v.do(chromedp.Click("#lookup button"))
}

const answer = "#report h3 .name, #report h3 .tag, .counts .state, .counts .limit"

func (v *visit) namesStayText() {
	const markup, binary = `<script>document.title='x'</script><img~src=x~onerror=alert(1)>`, "\xff\x00é"
	v.setRule("RATELIMIT.RULE SET SERVICE " + markup + " LIMIT 5 1h")
	v.send(1, "RATELIMIT.RULE SET USER "+markup+" SERVICE export UNLIMITED FOR 2h")
	v.send(35, "RATELIMIT "+markup+" "+markup)
	v.send(15, "RATELIMIT "+binary+" search LIMIT 3 1d")
	quoted := regexp.QuoteMeta(strings.ReplaceAll(markup, "~", " "))
	v.awaitText("#top td", `^`+quoted+`\|`+quoted+`\|30\|\|5/1h\|.*\|"\\xff\\x00é"\|search\|12\|\|3/1d\|`)
	v.awaitText("#share, #keys", `^· 84%\|2$`)
	v.awaitText("#services .name", `^`+quoted+`\|search$`)
	v.awaitText("#rules td", `100/10sbuilt in\|`+quoted+`\|export\|unlimitedoverride, (2h|1h59m\w*) left\|everyone\|`+quoted+`\|5/1h$`)
	v.await("document.querySelectorAll('#chart .curve:not(.partial)').length", "^2$")

	v.do(chromedp.Click("#top tr:nth-child(1) a"))
	v.awaitText(answer, `^`+quoted+`\|`+quoted+`\|blocked for (1h|5\dm\w*)\|blocked for \w+\|5/1h$`)
	v.do(chromedp.Click("#top tr:nth-child(2) td:nth-child(3)"))
	v.awaitText(".dials text", `\|"\\xff\\x00é"\|3\|of 3 in 1d\|blocked`)
	v.await("[document.scripts.length, document.images.length, document.title]", `^1,1,ringlimit$`)
	v.send(5000, "EXISTS counter")
	v.awaitText("#commands", `^([5-9]\d\d|\d,\d+)$`) // over ten seconds, or the node's life if that is shorter
}

func (v *visit) aUserAlone() {
	v.setRule("RATELIMIT.RULE SET USER alice LIMIT 4 1h")
	v.send(1, "RATELIMIT alice mail")
	v.send(5, "RATELIMIT alice search")
	v.lookUp("alice")
	v.awaitText(answer+", .scope", `^alice\|blocked for \w+\|search\|blocked for \w+\|4/1h\|mail\|on record\|4/1h$`)
	v.do(chromedp.Click(".counts li:nth-child(2) a"))
	v.awaitText(answer, `^alice\|mail\|no denial on record\|3 left\|4/1h$`)
}

// callersLimits filters the throttled list to nothing, as it is a minute after the denials.
func (v *visit) callersLimits() {
	v.setRule("RATELIMIT.RULE SET GROUP trial LIMIT 2 1d")
	v.send(4, "RATELIMIT bob search LIMIT 3 1h")
	v.send(3, "RATELIMIT carol search GROUP trial")
	v.filter("nobody")
	v.awaitText("#top", "^Nobody throttled matches")
	v.lookUp("bob", "search")
	v.awaitText(answer+", .source", `^bob\|search\|blocked for (1h|5\dm\w*)\|blocked for \w+\|3/1h\|the caller’s limit$`)
	v.lookUp("carol", "search")
	v.awaitText(answer+", .source", `^carol\|search\|blocked for (1d|23h5\w*)\|blocked for \w+\|2/1d\|rule group=trial`)
	v.filter("")
}

func (v *visit) filter(text string) {
	v.await(fmt.Sprintf("Object.assign(document.getElementById('filter'), {value: %q}).dispatchEvent(new Event('input'))", text), "")
}

func (v *visit) exactFigures() {
	v.setRule("RATELIMIT.RULE SET USER dave LIMIT 1234567 2h")
	v.send(1, "RATELIMIT dave search COST 1234567")
	v.send(1, "RATELIMIT dave search")
	v.lookUp("dave", "search")
	v.awaitText(".dials text, .usage", `\|dave\|1,234,567\|of 1,234,567 in 2h\|blocked\|1,234,567 used$`)
	v.awaitText("#report h3 .tag", `^blocked for 1h59m\d+s$`)
	v.await("(import('./draw.js').then(draw => window.waits = [1, 1001, 7197001, 7199999].map(draw.wait)), window.waits)", `^1ms,2s,1h59m58s,2h$`)
}

func (v *visit) aRaisedLimit() {
	v.send(2, "RATELIMIT alice search")
	v.lookUp("alice", "search")
	v.awaitText(answer, `\|blocked for \w+\|4/1h$`)
	v.setRule("RATELIMIT.RULE SET USER alice LIMIT 10 1h")
	v.awaitText(answer, `^alice\|search\|not blocked\|6 left\|10/1h$`)
	v.awaitText("#top td", `alice\|search\|3\|\|4/1h`) // while the list still tells of the old denial
}

func (v *visit) agreementWithPeek() {
	for _, command := range []string{
		"POLICY SET plan PER account", "POLICY SET capacity PER service", "POLICY SET guessing PER address,service",
		"RULE SET SERVICE llm LIMIT 900/1h LIMIT 60~calls/1h LIMIT 2~concurrent",
		"RULE SET POLICY plan SERVICE llm LIMIT 5000000/calendar~year",
		"RULE SET POLICY capacity SERVICE llm LIMIT 1/1h~burst~50",
		"RULE SET POLICY guessing SERVICE llm LIMIT 20/15m~lockout~1h",
	} {
		v.setRule("RATELIMIT." + command)
	}
	v.awaitText("#rules .policy", `^Policy default per user, service\|Policy capacity per service\|Policy guessing .*\|Policy plan per account$`)
	v.lookUp("erin", "llm", "acme", "192.0.2.7")
	const pair = " erin llm ACCOUNT acme ADDRESS 192.0.2.7"
	for _, step := range []struct{ command, state string }{
		{"RATELIMIT" + pair + " COST 7 ID a", ` left$`},
		{"RATELIMIT" + pair + " COST 0 ID b", `^blocked until a call ends\|`},
		{"RATELIMIT.SETTLE erin llm ID b", ` left$`},
		{"RATELIMIT" + pair + " COST 13", `^blocked for \w+\|`},
		{"RATELIMIT" + pair, `^locked out for \w+\|`},
	} {
		v.send(1, step.command)
		v.awaitText(".counts .state", step.state)
		reply, err := v.nodes[1].ClientFor(v.t).Do(v.t.Context(), wordsOf("RATELIMIT.PEEK"+pair+" DETAIL")...).Slice()
		harness.Check(v.t, err)
		v.awaitText("#report h3 .tag", map[any]string{int64(1): "^not blocked$", int64(0): "^blocked "}[reply[0]])
		rows := reply[6].([]any)
		v.await("document.querySelectorAll('.counts li').length", fmt.Sprintf("^%d$", len(rows)))
		for _, row := range rows {
			v.expectRow(row.([]any))
		}
	}
	v.awaitText(".scope", `policy capacity, shared by all callers`)
	v.awaitText(".scope, .usage", `policy plan, for acme\|20 used, starts again in`)
	v.lookUp("erin", "llm")
	v.awaitText(calls, `^blocked for \w+\|RATELIMIT`+pair+`\|now blocked for \w+\|Denied \w+ ago by guessing of address ip:192.0.2.7\.$`)
}

const calls = "#report h3 .tag, .calls .name, .calls .tag, .calls .why"

func (v *visit) deniedCalls() {
	for _, command := range []string{
		"POLICY plan SERVICE chat LIMIT 1/calendar~year", "SERVICE door LIMIT 1/1h~lockout~1h", "GROUP premium LIMIT 1000/10s",
		"GROUP barred LIMIT 0/1s", "SERVICE closed LIMIT 0/1s", "USER banned LIMIT 0/1s FOR 2h",
	} {
		v.setRule("RATELIMIT.RULE SET " + command)
	}
	for _, c := range []struct{ user, options, want string }{
		{"key1", "chat ACCOUNT bolt", `^blocked for .* ago by plan of account bolt\.$`},
		{"rich", "s GROUP premium COST 75", `^no denial on record$`},
		{"poor", "s GROUP barred", `^always denied\|RATELIMIT poor s GROUP barred\|`},
		{"greedy", "s COST 101", `^always denied\|RATELIMIT greedy s COST 101\|`},
		{"banned", "s", `^blocked for (2h|1h59m\w*)\|`},
		{"locked", "door", `^blocked for (1h|59m\w*)\|`},
	} {
		v.send(2, "RATELIMIT "+c.user+" "+c.options)
		v.lookUp(c.user)
		v.awaitText("#report h3 .name", "^"+c.user+"$")
		v.awaitText(calls, c.want)
	}
	v.setRule("RATELIMIT.RULE SET USER locked UNLIMITED FOR 1h")
	v.awaitText(calls, `^not blocked\|RATELIMIT locked door\|now allowed\|Denied `)
	v.awaitText(".counts .source", `override user=locked: unlimited, (1h|59m\w*) left`)
}

func (v *visit) oddNames() {
	v.lookUp("alice ")
	v.awaitText("#report h3 .name, .notes", `^alice \|Mind the space`)
	v.lookUp(`"alice"`)
	v.awaitText("#report h3 .name, .notes", `^"\\"alice\\""\|Mind the space or the quotes`)
	v.open("#user=a+b@example.com")
	v.awaitText("#report h3 .name", `^a\+b@example.com$`)
	const wide = "山田\u3000太郎"
	call(v.t, v.nodes[0], 1, "RATELIMIT", wide, "closed")
	v.filter("田\u3000太")
	v.awaitText("#top a", "^"+wide+"$")
	v.filter("")
}

func (v *visit) manyRules() {
	for i := range 30 {
		v.send(1, fmt.Sprintf("RATELIMIT.RULE SET USER many-%d LIMIT 7/1h", i))
	}
	v.awaitText("#rules td", `\|And \d+ more\.\|.*5000000/calendar year`)
	v.do(chromedp.SendKeys("#rule-filter", "MANY-"))
	v.awaitText("#rules td", `^many-.*\|And 10 more\.$`)
	v.do(chromedp.Click("#more-rules"))
	v.await("[document.querySelectorAll('#rules td .name').length, document.getElementById('more-rules').hidden]", "^30,true$")
}

// expectRow takes a row of DETAIL, and waits until the page says the same of that limit.
func (v *visit) expectRow(row []any) {
	state := fmt.Sprintf(`^%d left$`, row[3])
	if row[2] == int64(0) {
		state = `^(blocked|locked out) `
	}
	v.await(fmt.Sprintf(`[...document.querySelectorAll('.counts li')].find(item => item.querySelector('.limit').textContent === %q)
		?.querySelector('.state').textContent.replaceAll(',', '')`, row[1]), state)
}

func (v *visit) linksAndBack() {
	const inView = "(({top, bottom}) => top >= 0 && bottom <= innerHeight)(document.querySelector('#report h3').getBoundingClientRect())"
	v.do(chromedp.EmulateViewport(1280, 600))
	v.open("#user=alice")
	v.awaitText(answer, `^alice\|not blocked\|`)
	v.await(inView, "true")
	v.lookUp("dave", "search")
	v.awaitText(".dials text", `\|dave\|`)
	v.do(chromedp.SendKeys("[name=user]", "x"))
	v.await("getComputedStyle(document.getElementById('report')).opacity < 1", "true")
	v.await("(scrollTo(0, 0), history.back())", "")
	v.awaitText(answer, `^alice\|not blocked\|`)
	v.await("[document.forms.lookup.user.value, document.forms.lookup.service.value, "+inView+"]", "^alice,,true$")
}

const longUser, longService = "alexandria.featherstonehaugh@subsidiary.example.com", "billing-reconciliation-and-export-service-v2"

func (v *visit) aLongList() {
	for i := range 13 {
		v.send(50+i, fmt.Sprintf("RATELIMIT member-%d list LIMIT 0 1s", i))
	}
	const shown = "[document.querySelectorAll('#top a').length, document.getElementById('more').hidden]"
	v.do(chromedp.SendKeys("#filter", "MEMBER"))
	v.awaitText("#top a", `^(member-\d+\|){11}member-1$`) // the list before may have had twelve rows too
	v.await(shown, "^12,false$")
	v.do(chromedp.Click("#more"))
	v.await(shown, "^13,true$")
	v.do(chromedp.SendKeys("#filter", "-0"))
	v.awaitText("#top a", "^member-0$")
	v.filter("")
	v.awaitText("#top a", `^member-12\|member-11\|`)
}

func (v *visit) theKeyboard() {
	const focus = "[document.activeElement.textContent, document.activeElement.closest('tr')?.sectionRowIndex]"
	v.do(chromedp.Focus("#filter"), chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Tab))
	v.await(focus, "^member-11,1$")
	v.send(200, "RATELIMIT "+longUser+" "+longService+" LIMIT 0/calendar~month~from~15~in~Europe/Berlin")
	v.await(focus, "^member-11,2$")
	for i := range 11 {
		v.send(100, fmt.Sprintf("RATELIMIT other-%d list LIMIT 0 1s", i))
	}
	v.await(focus, "^member-11,12$") // though it has left the first twelve
	v.do(chromedp.KeyEvent(kb.Enter))
	v.awaitText(answer, `^member-11\|list\|`)
}

func (v *visit) smallScreens() {
	const spilling = `[...document.querySelectorAll('section')].flatMap(card => [...card.querySelectorAll('*')].filter(part =>
		!part.closest('.scroll, svg') && part.getBoundingClientRect().right > card.getBoundingClientRect().right).map(part => part.outerHTML))`
	v.lookUp(longUser, longService)
	v.awaitText(answer, "^"+longUser)
	for _, width := range []int64{1024, 360} {
		v.do(chromedp.EmulateViewport(width, 740, chromedp.EmulateMobile))
		v.await("[innerWidth, document.documentElement.scrollWidth]", fmt.Sprintf("^%d,%[1]d$", width))
		v.await(spilling, "^$")
		v.await("document.querySelector('#top tr').innerText", `(?s)^`+longUser+`.*0/calendar month from 15 in Europe/Berlin\s+(now|\d+s ago)`)
	}
	v.do(chromedp.EmulateViewport(1280, 800))
}

func (v *visit) aNodeDies() {
	const marks = "[document.querySelectorAll('#chart .gap').length, document.getElementById('rates-gap').textContent]"
	keys, err := chromedp.Run(v.ctx, chromedp.Evaluate[string]("document.getElementById('keys').textContent"))
	harness.Check(v.t, err)
	harness.LetCopiesCatchUp()
	v.nodes[2].Kill()
	v.await(marks, `,These rates are incomplete`)
	v.awaitText("#verdict, #keys, #partitions", `^1 node down\|`+keys+`\|2 of 3 up`)
	v.awaitText(".node.bad", `^`+regexp.QuoteMeta(v.nodes[2].Addr())+`lost \d+s ago`)
	v.await("document.title", `^⚠ 1 node down`)

	// A new page has only the survivors' share of the past, and draws none of it as if it were whole.
	v.open("")
	const wholeFollowsGap = `(gap => [...document.querySelectorAll('#chart .curve:not(.partial)')].map(curve =>
		curve.getBBox().x >= gap.x + gap.width - 1))(document.querySelector('#chart .gap')?.getBBox() ?? {})`
	v.await(wholeFollowsGap, "^true,true$")
	v.await(marks, `^1,$`) // the rates are whole again after ten seconds
}

func (v *visit) aChangedPassword() {
	for _, node := range slices.Backward(v.nodes) {
		node.Kill()
	}
	v.awaitText("#verdict", "^No answer from this node")
	_, port, _ := net.SplitHostPort(v.nodes[0].Addr())
	v.options.Port, _ = strconv.Atoi(port)
	v.options.Password = "another"
	v.nodes[0] = harness.NodeFor(v.t, v.options)
	v.await("[document.getElementById('verdict').textContent, document.getElementById('sign-in').checkVisibility()]", "^The password has changed,true$")
	v.open("")
	v.awaitText("#verdict", "^Healthy")
}
