// Package msgfile is the form that messages and results have in files: one
// JSON object each, as in scenarios, logs and the lines of --input.
package msgfile

import (
	"encoding/base64"
	"errors"
	"strings"

	"qflow/internal/config"
	"qflow/xqueue"
)

// A Message is a message and the link that it is for.
type Message struct {
	// Link is empty for the first node's input.
	Link string
	xqueue.Message
}

var (
	errTwoBodies = errors.New("both Body and BodyBase64 are given: keep one")
	errNotBase64 = errors.New("not base64: write the bytes in the standard alphabet, or give text as Body")
)

// Declare states the keys of a message.
func (m *Message) Declare(k *config.Keys) {
	config.Key(k, "Link", &m.Link, config.OrNull(config.String), "The link that the message is put on; by default the first node's input.")
	DeclareContent(k, &m.Message)
}

// DeclareContent states the keys of a message that names no link, such as a reply.
func DeclareContent(k *config.Keys, m *xqueue.Message) {
	config.Key(k, "Properties", &m.Properties, config.OrNull(propertiesType), "The properties, by name. A list repeats the name.")
	plain := config.Key(k, "Body", &m.Body, bodyType, "The body's text. For a JSON body, write the value itself.")
	encoded := config.Key(k, "BodyBase64", &m.Body, config.Scalar(decodeBase64), "A body that is not text, in base64.")
	k.Check(func(d *config.Decoder, _ config.Pos) {
		if plain.Given() && encoded.Given() {
			d.Errorf(encoded.Pos(), "%v", errTwoBodies)
		}
	})
}

var bodyType = config.Convert(config.Raw, func(v config.Value) []byte { return []byte(v.Text()) })

var propertiesType = config.Convert(config.Map(config.OneOrList(config.String)),
	func(entries []config.Entry[[]string]) (props xqueue.Properties) {
		for _, entry := range entries {
			for _, value := range entry.Value {
				props = append(props, xqueue.Property{Name: entry.Name, Value: value})
			}
		}
		return props
	})

func decodeBase64(encoded string) ([]byte, error) {
	body, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if err != nil {
		return nil, errNotBase64
	}
	return body, nil
}
