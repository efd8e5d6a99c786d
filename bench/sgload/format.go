//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A format writes and reads a list of records.
type format struct {
	open, separator, close string
	layout                 string
	// parse returns one string per record, equal for equal records whatever
	// their field order and spacing.
	parse func(body []byte) ([]string, error)
}

var jsonFormat = &format{
	open: `{"Record":[`, separator: ",", close: "]}",
	layout: `{"FOLDER":"/data/vol%d","PATH":"dir%d/file%d.log","MTIME":"%d.0","SIZE":%d,"OWNER":"user%d%s"}`,
	parse:  parseJSON,
}

var xmlFormat = &format{
	open: "<Result>", close: "</Result>",
	layout: "<Record><FOLDER>/data/vol%d</FOLDER><PATH>dir%d/file%d.log</PATH>" +
		"<MTIME>%d.0</MTIME><SIZE>%d</SIZE><OWNER>user%d%s</OWNER></Record>",
	parse: parseXML,
}

func (f *format) record(i int, ownerSuffix string) string {
	return fmt.Sprintf(f.layout, i%7, i%13, i, 1700000000+i, i*37%100000, i%5, ownerSuffix)
}

func parseJSON(body []byte) ([]string, error) {
	var doc map[string][]map[string]any
	if err := json.Unmarshal(body, &doc); err != nil {
		return nil, err
	}
	if len(doc) != 1 || doc["Record"] == nil {
		return nil, errors.New(`want an object whose only key is "Record"`)
	}
	var records []string
	for _, r := range doc["Record"] {
		text, err := json.Marshal(r) // sorts the keys
		if err != nil {
			return nil, err
		}
		records = append(records, string(text))
	}
	return records, nil
}

type xmlElement struct {
	XMLName  xml.Name
	Text     string       `xml:",chardata"`
	Children []xmlElement `xml:",any"`
}

func (e xmlElement) canonical() string {
	if len(e.Children) == 0 {
		return e.XMLName.Local + "=" + e.Text
	}
	var fields []string
	for _, c := range e.Children {
		fields = append(fields, c.canonical())
	}
	slices.Sort(fields)
	return e.XMLName.Local + "(" + strings.Join(fields, " ") + ")" + strings.TrimSpace(e.Text)
}

func parseXML(body []byte) ([]string, error) {
	var root xmlElement
	d := xml.NewDecoder(bytes.NewReader(bytes.TrimSpace(body)))
	if err := d.Decode(&root); err != nil {
		return nil, err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) || root.XMLName.Local != "Result" || strings.TrimSpace(root.Text) != "" {
		return nil, errors.New("want one <Result> element that holds only elements")
	}
	var records []string
	for _, r := range root.Children {
		records = append(records, r.canonical())
	}
	return records, nil
}
