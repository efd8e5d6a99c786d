package ruleset

import (
	"slices"

	"qflow/internal/config"
)

// links are the outlinks of a node.
type links struct {
	names []string
	// collectibles gives the index of each name after the final exits.
	collectibles map[string]int
}

func newLinks(names []string) *links {
	l := &links{names: names, collectibles: map[string]int{}}
	for link := len(names) - 1; link >= firstCollectible; link-- {
		l.collectibles[names[link]] = link
	}
	return l
}

// known is false if the node's OutLink was refused, so that nothing can be checked against it.
func (l *links) known() bool { return len(l.names) >= firstCollectible }

// where lists the collectibles whose names pick accepts.
func (l *links) where(pick func(name string) bool) (picked []int) {
	for link := firstCollectible; link < len(l.names); link++ {
		if pick(l.names[link]) {
			picked = append(picked, link)
		}
	}
	return picked
}

// any finds an outlink of any kind, or reports that there is none.
func (l *links) any(d *config.Decoder, key string, name linkName) int {
	link := slices.Index(l.names, name.Value)
	if link == NoLink && name.Set && l.known() {
		d.Errorf(name.Pos, "%s: %q is not in the node's OutLink; %s", key, name.Value, config.Suggest(name.Value, l.names))
	}
	return link
}

// collectible finds a collectible, or reports that there is none.
func (l *links) collectible(d *config.Decoder, key string, name linkName) int {
	link, found := l.collectibles[name.Value]
	switch {
	case !name.Set || !l.known():
	case found:
		return link
	case slices.Contains(l.names, name.Value):
		d.Errorf(name.Pos, "%s: %q is a final exit, which gives no reply; name a collectible, which is an OutLink after the first three", key, name.Value)
	default:
		d.Errorf(name.Pos, "%s: %q is not in the node's OutLink; %s", key, name.Value, config.Suggest(name.Value, l.names[firstCollectible:]))
	}
	return NoLink
}
