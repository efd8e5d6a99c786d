package aggregate

import (
	"fmt"

	"qflow/internal/text"
	"qflow/xqueue"
)

// A Func is an operation of an embedding program. In BodyAggregation it gets
// the bodies of the successful replies, and in Aggregation their values; they
// are in sub-request order. There may be no bodies, but it is not called for a
// property that no reply has. It is called concurrently,
// and the result is not copied. An error or a panic fails the message.
type Func func(values [][]byte) ([]byte, error)

func (reduce Func) guarded(name string) Func {
	return func(values [][]byte) (result []byte, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
			if err != nil {
				result, err = nil, fmt.Errorf("operation %s: %w", name, err)
			}
		}()
		if result, err = reduce(values); err == nil {
			err = xqueue.CheckBodySize(len(result))
		}
		return result, err
	}
}

// call gives the function copies, since it may edit them and others share the originals.
func (reduce Func) call(texts []string) ([]byte, error) {
	values := make([][]byte, len(texts))
	for i, value := range texts {
		values[i] = []byte(value)
	}
	return reduce(values)
}

// customBodies gives the bodies to a [Func].
type customBodies struct{ reduce Func }

func (customBodies) read(into *Part, reply xqueue.Message, _ xqueue.Properties) error {
	into.body = text.View(reply.Body)
	return nil
}

func (c customBodies) newFold(*Fold) bodyFold { return &customFold{reduce: c.reduce} }

type customFold struct {
	reduce Func
	pieces
}

func (f *customFold) add(p *Part) error {
	f.keep(p.body, len(p.body))
	return nil
}

func (f *customFold) result() ([]byte, error) { return f.reduce.call(f.texts) }
