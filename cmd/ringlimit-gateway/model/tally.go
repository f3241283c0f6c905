package model

// A figure is one of the numbers in which some API reports usage.
type figure int

const (
	prompt     figure = iota // with the cached tokens
	input                    // likewise in OpenAI's Responses, and without them in Anthropic's
	cachedPart               // of one of those
	cacheRead                // on top of input
	cacheWrite               // likewise
	toolPrompt
	output
	thoughts
	figures
)

var figureNames = map[string]figure{
	`"prompt_tokens"`: prompt, `"promptTokenCount"`: prompt, `"input_tokens"`: input,
	`"cached_tokens"`: cachedPart, `"cachedContentTokenCount"`: cachedPart,
	`"cache_read_input_tokens"`: cacheRead, `"cache_creation_input_tokens"`: cacheWrite,
	`"toolUsePromptTokenCount"`: toolPrompt, `"thoughtsTokenCount"`: thoughts,
	`"completion_tokens"`: output, `"output_tokens"`: output, `"candidatesTokenCount"`: output,
}

// A tally follows a response's messages: the events of a stream, or its one body. Usage is reported as running totals,
// so the last of each figure holds. Text that came after the last report of output is estimated.
type tally struct {
	walker
	counts [figures]int64
	known  [figures]bool

	lateMessages, lateBytes int64 // with text, since the last report of output
	hadText                 bool
	failed                  bool // the upstream reported an error, or broke off
	blind                   bool // something could not be read

	left   func() bool // reports that the client of a stream has gone
	wasted bool        // the upstream went on writing after that, which is not billed
}

// A message is what one says beside its figures.
type message struct {
	textBytes                       int64
	hasChoices, hasUsage, hasOutput bool
}

// readMessage reports whether the next value is a chunk that has usage and no choices.
func (t *tally) readMessage() (onlyUsage bool) {
	var m message
	before := t.counts
	for range t.members {
		t.readMember(&m)
	}
	t.noteText(m, before[output])
	return m.hasUsage && !m.hasChoices && t.err == nil
}

// readDelta is readMessage for one of which only the next value, its text, matters.
func (t *tally) readDelta() {
	var m message
	t.name = append(t.name[:0], `"delta"`...)
	t.readText(&m)
	t.noteText(m, t.counts[output])
}

func (t *tally) noteText(m message, outputBefore int64) {
	t.hadText = t.hadText || m.textBytes > 0
	switch {
	case m.textBytes > 0 && t.left():
		t.wasted = true
		t.counts[output] = outputBefore
	case m.hasOutput:
		t.lateMessages, t.lateBytes = 0, 0
	case m.textBytes > 0:
		t.lateMessages++
		t.lateBytes += m.textBytes
	}
}

func (t *tally) readMember(m *message) {
	switch string(t.name) {
	case `"choices"`, `"candidates"`, `"delta"`, `"content"`, `"output"`:
		t.readText(m)
	case `"message"`, `"response"`:
		for range t.members {
			t.readReport(m)
		}
	case `"type"`:
		t.failed = string(t.value()) == `"error"` || t.failed
	default:
		t.readReport(m)
	}
}

func (t *tally) readReport(m *message) {
	switch string(t.name) {
	case `"usage"`, `"usageMetadata"`:
		t.readUsage(m)
	case `"error"`:
		t.failed = t.failed || t.peek() == '{' || t.peek() == '"'
		t.skip()
	default:
		t.skip()
	}
}

func (t *tally) readText(m *message) {
	for v := range t.leaves {
		m.hasChoices = true
		switch string(t.name) {
		case `"content"`, `"text"`, `"delta"`, `"arguments"`, `"partial_json"`, `"refusal"`, `"transcript"`,
			`"thinking"`, `"reasoning"`, `"reasoning_content"`:
			if v.Kind() == '"' {
				m.textBytes += textBytes(v)
			}
		}
	}
}

// readUsage passes over the breakdowns, which repeat the names of the totals.
func (t *tally) readUsage(m *message) {
	top := t.StackDepth() + 1
	for v := range t.leaves {
		f, isFigure := figureNames[string(t.name)]
		if !isFigure || t.StackDepth() != top && (f != cachedPart || t.StackDepth() != top+1) {
			continue
		}
		if n, ok := tokenCount(v); ok {
			t.counts[f], t.known[f] = n, true
			m.hasUsage, m.hasOutput = true, m.hasOutput || f == output || f == thoughts
		}
	}
}

func (t *tally) reported() bool { return t.known != [figures]bool{} }

func (t *tally) usage(estimatedInput int64) (u Usage, exact bool) {
	n := &t.counts
	switch {
	case t.known[prompt]: // servers that translate from Anthropic add its cache's figures, which are in this already
		u.Cached = min(max(n[cachedPart], n[cacheRead]), n[prompt])
		u.Input = n[prompt] - u.Cached + n[toolPrompt]
	case t.known[input]:
		part := min(n[cachedPart], n[input])
		u.Input, u.Cached = n[input]-part+n[cacheWrite], part+n[cacheRead]
	default:
		u.Input = estimatedInput
	}
	u.Output = n[output] + n[thoughts] + max(t.lateMessages, tokensIn(t.lateBytes))
	u = Usage{min(u.Input, maxTokens), min(u.Cached, maxTokens), min(u.Output, maxTokens)}
	return u, (t.known[prompt] || t.known[input]) && t.lateMessages == 0 && !t.wasted
}
