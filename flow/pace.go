package flow

import (
	"sync"
	"sync/atomic"
	"time"

	"qflow/ruleset"
)

// A pace is how many messages a feed keeps in the flow. Waiting counts towards
// a TimeToLive and replies towards the budget, so a whole file at once would
// fail behind a slow persister, a Rate or large replies. The window starts at
// one message, and grows while answers are neither kept waiting nor too large.
type pace struct {
	window atomic.Int64
	// guess is a window that is safe before anything is known of the answers.
	guess, most int64
	patience    time.Duration // the shortest time limit of any ruleset
	bytes       int64         // the most that the results in the window should come to

	mu sync.Mutex
	// usual is the least time that a slow answer took: more is put down to waiting.
	usual time.Duration
	// size is that of the recent large results.
	size int64
}

func (e *Engine) newPace() *pace {
	const mostGuessed, guessedTurn = 32, 250 * time.Millisecond
	p := &pace{guess: mostGuessed, most: 1 << 16, patience: defaultPatience, bytes: e.options.Budget.Limit() / 8}
	for _, spec := range e.flow.nodes {
		p.most = min(p.most, int64(spec.Capacity))
		for _, rule := range spec.Rules.Rules {
			for _, limit := range []time.Duration{rule.TimeToLive, rule.RequestTimeout} {
				if rule.Kind == ruleset.Map && limit > 0 {
					p.patience = min(p.patience, limit)
				}
			}
			if rule.Spacing > 0 {
				p.guess = 1
			}
			if turn := rule.Spacing * time.Duration(len(rule.Links())); turn > 0 && rule.TimeToLive > 0 {
				p.most = min(p.most, max(1, int64(rule.TimeToLive/2/turn)))
			}
		}
	}
	p.guess = max(1, min(p.guess, p.most, int64(p.patience/guessedTurn)))
	p.usual = p.patience
	p.window.Store(1)
	return p
}

// observe adjusts the window to how long a message took, and how large its result is.
func (p *pace) observe(took time.Duration, size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if took > p.patience/8 {
		p.usual = min(p.usual, took)
	}
	// One that took all its time met a silent link, which a smaller window would not help.
	keptWaiting := took > p.usual+(p.patience-p.usual)/4 && took < p.patience
	p.size = max(int64(size), p.size-p.size/64, 1)
	window := p.window.Load()
	if !keptWaiting {
		window++
	} else if window > p.guess {
		window--
	}
	p.window.Store(max(1, min(window, p.most, p.bytes/p.size)))
}

// nudgeEvery is how long a feed waits for an answer before it calls nudge.
const nudgeEvery = 50 * time.Millisecond

// nudge widens the window towards the guess, so that slow answers do not make the start slow.
func (p *pace) nudge() {
	p.mu.Lock()
	defer p.mu.Unlock()
	window := p.window.Load()
	p.window.Store(max(window, min(2*window, p.guess, p.bytes/max(p.size, 1))))
}
