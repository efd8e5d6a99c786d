package sqltext

import (
	"slices"
	"strings"
)

// A pattern is what follows LIKE: operands that are joined by || or concat(),
// perhaps within lower() or upper().
type pattern struct {
	// pieces are the tokens whose text goes into it: literals, and bare fields.
	pieces []int
	// computed is set if it has any other operand, such as a column.
	computed bool
	last     int // its last token
}

// escapePatterns keeps the % and _ of a value from acting as wildcards, in each
// LIKE pattern that has more in it than that value.
func (c *compiler) escapePatterns() {
	for i, t := range c.tokens {
		if !t.is("LIKE", "ILIKE") {
			continue
		}
		p := pattern{last: i}
		c.readChain(&p)
		if mark := c.escapeMark(p); mark != "" {
			escaper := strings.NewReplacer(mark, mark+mark, "%", mark+"%", "_", mark+"_")
			for _, piece := range p.pieces {
				c.escapers[piece] = escaper
			}
		}
	}
}

// escapeMark is empty if the pattern's values are to stay as they are. For
// SQLite, which has no mark by default, it adds one to the statement.
func (c *compiler) escapeMark(p pattern) string {
	hasValue := func(i int) bool { return strings.Contains(c.tokens[i].text, hole) }
	switch next := c.near(p.last, 1); {
	case !slices.ContainsFunc(p.pieces, hasValue):
		return ""
	case len(p.pieces) == 1 && !p.computed && c.tokens[p.pieces[0]].is(hole, "'"+hole+"'", `"`+hole+`"`):
		return ""
	case next.is("ESCAPE") && c.near(p.last, 2).kind == literal:
		return c.dialect.unquote(c.near(p.last, 2).text)[0]
	case next.is("ESCAPE"), c.dialect == SQLite && (p.computed || next.is("COLLATE")):
		return ""
	case c.dialect == SQLite:
		c.suffixes[p.last] = ` ESCAPE '\'`
		for _, i := range p.pieces {
			c.tokens[i].text = strings.ReplaceAll(c.tokens[i].text, `\`, `\\`)
		}
	}
	return `\`
}

// readChain extends a pattern by operands with || between them, which is OR to MySQL.
func (c *compiler) readChain(p *pattern) {
	for c.readOperand(p); c.dialect != MySQL && c.near(p.last, 1).is("|") && c.near(p.last, 2).is("|"); c.readOperand(p) {
		p.last = c.indexNear(p.last, 2)
	}
}

func (c *compiler) readOperand(p *pattern) {
	first := c.near(p.last, 1)
	p.last = c.indexNear(p.last, 1)
	if first.kind == literal || first.is(hole) {
		p.pieces = append(p.pieces, p.last)
		return
	}
	if first.kind == word && c.near(p.last, 1).is("(") {
		p.last = c.indexNear(p.last, 1)
	} else if !first.is("(") {
		p.computed = true
		return
	}
	end, inner := c.closing(p.last), *p
	if first.is("(", "LOWER", "UPPER", "CONCAT") {
		for c.readChain(&inner); first.is("CONCAT") && c.near(inner.last, 1).is(","); c.readChain(&inner) {
			inner.last = c.indexNear(inner.last, 1)
		}
		if c.indexNear(inner.last, 1) == end {
			p.pieces, p.computed, p.last = inner.pieces, inner.computed, end
			return
		}
	}
	p.computed, p.last = true, end
}

// closing finds the ) for the ( at token i. Parsing has made sure of one.
func (c *compiler) closing(i int) int {
	for i++; !c.tokens[i].is(")"); i++ {
		if c.tokens[i].is("(") {
			i = c.closing(i)
		}
	}
	return i
}
