package natsio

import (
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"qflow/internal/natswire"
	"qflow/internal/template"
	"qflow/internal/text"
	"qflow/xqueue"
)

// A subjectTemplate gives the subject that a persister sends a message to.
type subjectTemplate struct {
	constant string
	template *template.Template // nil if it is constant
	// reserved says that the flow's author, and no value, made it a reserved subject.
	reserved bool
}

// isReserved reports whether a subject is the server's, qflow's own or an inbox.
func isReserved(subject string) bool {
	return natswire.IsSystem(subject) || strings.HasPrefix(subject, nats.InboxPrefix)
}

func parseSubject(source string) (subjectTemplate, error) {
	t, err := template.Parse(source)
	if err != nil {
		return subjectTemplate{}, err
	}
	var sample strings.Builder
	for _, part := range t.Parts() {
		if sample.WriteString(part.Literal); part.Field != nil {
			sample.WriteByte('0')
		}
	}
	if err := natswire.CheckSubject(sample.String()); err != nil {
		return subjectTemplate{}, fmt.Errorf("%w; write tokens with dots between them, without spaces or wildcards", err)
	}
	if constant, ok := t.Constant(); ok {
		return subjectTemplate{constant: constant}, nil
	}
	return subjectTemplate{template: t, reserved: isReserved(sample.String())}, nil
}

func (s *subjectTemplate) render(m xqueue.Message) (string, error) {
	if s.template == nil {
		return s.constant, nil
	}
	out, err := s.template.Append(make([]byte, 0, 48), &template.Scope{Message: m}, appendToken)
	subject := text.View(out)
	switch {
	case err != nil:
	case len(subject) > natswire.MaxSubject:
		err = natswire.CheckSubject(subject)
	case !s.reserved && isReserved(subject):
		err = fmt.Errorf("%.100q is reserved for the server, qflow or replies", subject)
	default:
		return subject, nil
	}
	return "", fmt.Errorf("the subject %s: %w", s.template, err)
}

func appendToken(dst []byte, field *template.Field, value string) ([]byte, error) {
	if err := natswire.CheckToken(value); err != nil {
		return nil, fmt.Errorf("%s is %.100q: %w", field.Name, value, err)
	}
	return append(dst, value...), nil
}
