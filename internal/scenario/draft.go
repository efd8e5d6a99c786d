package scenario

import (
	"maps"
	"slices"

	"qflow/internal/jsonpath"
	"qflow/internal/msgfile"
	"qflow/xqueue"
)

// A Draft is a case that is to be written.
type Draft struct {
	Name, Description string
	// Flow is the path of its flow, if it names one.
	Flow    string
	Message msgfile.Message
	Replies map[string][]*Reply
	// Result, if it is set, is what the case expects.
	Result        *xqueue.Result
	ErrorContains []string
}

// AppendJSON appends the case as one line, without a newline.
func (d *Draft) AppendJSON(dst []byte) []byte {
	dst = jsonpath.AppendString(append(dst, `{"Name":`...), d.Name)
	if d.Description != "" {
		dst = jsonpath.AppendString(append(dst, `,"Description":`...), d.Description)
	}
	if d.Flow != "" {
		dst = jsonpath.AppendString(append(dst, `,"Flow":`...), d.Flow)
	}
	dst = jsonpath.AppendString(append(dst, `,"Message":{"Link":`...), d.Message.Link)
	dst = append(msgfile.AppendMessageMembers(append(dst, ','), d.Message.Message), `},"Replies":{`...)
	for i, link := range slices.Sorted(maps.Keys(d.Replies)) {
		dst = append(jsonpath.AppendString(comma(dst, i), link), ":["...)
		for j, reply := range d.Replies[link] {
			dst = reply.appendJSON(comma(dst, j))
		}
		dst = append(dst, ']')
	}
	if dst = append(dst, '}'); d.Result != nil {
		dst = d.appendExpect(dst)
	}
	return append(dst, '}')
}

func (r *Reply) appendJSON(dst []byte) []byte {
	if r == nil {
		return append(dst, "null"...)
	}
	dst = jsonpath.AppendString(append(dst, `{"After":`...), r.After.String())
	return append(msgfile.AppendMessageMembers(append(dst, ','), r.Message), '}')
}

func (d *Draft) appendExpect(dst []byte) []byte {
	// An Expect reads the first value of a property, and has ErrorContains for the error.
	result, seen := *d.Result, map[string]bool{xqueue.ErrorProperty: true}
	result.Properties = nil
	for _, p := range d.Result.Properties {
		if !seen[p.Name] {
			result.Properties, seen[p.Name] = append(result.Properties, p), true
		}
	}
	dst = msgfile.AppendResultMembers(append(dst, `,"Expect":{`...), result)
	if len(d.ErrorContains) > 0 {
		dst = append(dst, `,"ErrorContains":[`...)
		for i, words := range d.ErrorContains {
			dst = jsonpath.AppendString(comma(dst, i), words)
		}
		dst = append(dst, ']')
	}
	return append(dst, '}')
}

// comma comes before each element but the first.
func comma(dst []byte, index int) []byte {
	if index > 0 {
		return append(dst, ',')
	}
	return dst
}
