package secret

import (
	"context"
	"log/slog"
)

// HideFrom returns a logger that leaves out the set's credentials, which a
// back end's words may hold.
func (s *Set) HideFrom(log *slog.Logger) *slog.Logger { return slog.New(hiding{log.Handler(), s}) }

type hiding struct {
	slog.Handler
	known *Set
}

func (h hiding) Handle(ctx context.Context, r slog.Record) error {
	hidden := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	r.Attrs(func(a slog.Attr) bool {
		hidden.AddAttrs(h.hide(a))
		return true
	})
	return h.Handler.Handle(ctx, hidden)
}

func (h hiding) hide(a slog.Attr) slog.Attr {
	switch value := a.Value.Resolve().Any().(type) {
	case string:
		return slog.String(a.Key, h.known.Hide(value))
	case error:
		return slog.String(a.Key, h.known.Hide(value.Error()))
	case []slog.Attr:
		group := make([]slog.Attr, len(value))
		for i := range value {
			group[i] = h.hide(value[i])
		}
		return slog.GroupAttrs(a.Key, group...)
	}
	return a
}

func (h hiding) WithAttrs(attrs []slog.Attr) slog.Handler {
	return hiding{h.Handler.WithAttrs(attrs), h.known}
}

func (h hiding) WithGroup(name string) slog.Handler {
	return hiding{h.Handler.WithGroup(name), h.known}
}
