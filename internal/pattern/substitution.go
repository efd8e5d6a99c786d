package pattern

import (
	"errors"
	"strings"

	"qflow/internal/config"
)

// SubstitutionType decodes a substitution from a config.
var SubstitutionType = config.Scalar(CompileSubstitution)

// A Substitution is a compiled s/pattern/replacement/flags. It is safe for concurrent use.
type Substitution struct {
	source, replacement string
	pattern             *Pattern
	count               int
}

// CompileSubstitution reads a substitution.
func CompileSubstitution(source string) (*Substitution, error) {
	if len(source) < 2 || source[0] != 's' || strings.Count(source, source[1:2]) != 3 {
		return nil, errors.New("write s/pattern/replacement/flags")
	}
	parts := strings.Split(source[2:], source[1:2])
	pattern, err := compile(parts[0], strings.ReplaceAll(parts[2], "g", ""))
	if err != nil {
		return nil, err
	}
	s := &Substitution{source, parts[1], pattern, 1}
	if strings.Contains(parts[2], "g") {
		s.count = -1
	}
	return s, nil
}

// String returns the substitution as it was written.
func (s *Substitution) String() string { return s.source }

// MayStall reports whether Apply could take long on a short text.
func (s *Substitution) MayStall() bool { return s.pattern.MayStall() }

// Apply returns the text with the substitution made.
func (s *Substitution) Apply(text string) (string, error) {
	return s.pattern.engine.Replace(text, s.replacement, -1, s.count)
}
