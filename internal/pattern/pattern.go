// Package pattern compiles Perl 5 patterns and substitutions.
package pattern

import (
	"time"

	"github.com/dlclark/regexp2/v2"

	"qflow/internal/config"
)

// Type decodes a pattern from a config.
var Type = config.Scalar(Compile, "number", "boolean")

// A Pattern is a compiled pattern. It is safe for concurrent use.
type Pattern struct {
	source string
	engine *regexp2.Regexp
}

// Compile reads a Perl 5 pattern.
func Compile(source string) (*Pattern, error) { return compile(source, "") }

func compile(source, flags string) (*Pattern, error) {
	expression := source
	if flags != "" {
		expression = "(?" + flags + ")" + source
	}
	engine, err := regexp2.Compile(expression, regexp2.OptionMaintainCaptureOrder())
	if err != nil {
		return nil, err
	}
	engine.MatchTimeout = time.Second
	return &Pattern{source, engine}, nil
}

// String returns the pattern as it was written.
func (p *Pattern) String() string { return p.source }

// Match reports whether the pattern matches anywhere in the text.
func (p *Pattern) Match(text string) (bool, error) { return p.engine.MatchString(text) }

// Prefix returns a literal, if one is known, with which every matching text begins.
func (p *Pattern) Prefix() (literal string, ok bool) { return "", false }

// Exact returns a literal, if one is known, that alone matches, with or without a final newline.
func (p *Pattern) Exact() (literal string, ok bool) { return "", false }

// MayStall reports whether a match could take long on a short text.
func (p *Pattern) MayStall() bool { return true }
