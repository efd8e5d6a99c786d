package xmlpath_test

import (
	"fmt"

	"qflow/internal/xmlpath"
)

func ExamplePath_Split() {
	path, _ := xmlpath.Compile("//Line[@n > 1]")
	items, _ := path.Split([]byte(`<Order xmlns="urn:shop"><Line n="1"/><Line n="2">tea</Line></Order>`))
	fmt.Printf("%s\n", items)
	// Output: [<Line xmlns="urn:shop" n="2">tea</Line>]
}

func ExampleFragment() {
	content, _ := xmlpath.Fragment([]byte("<?xml version='1.0' encoding='ISO-8859-1'?><City>Z\xFCrich</City>"))
	fmt.Printf("%s\n", content)
	_, err := xmlpath.Fragment([]byte("<id>7"))
	fmt.Println(err)
	// Output:
	// <City>Zürich</City>
	// bad XML at line 1, column 6: it ends before </id>
}

func ExampleAppendEscaped() {
	escaped, _ := xmlpath.AppendEscaped(nil, `"R&D" <1>`)
	fmt.Printf("%s\n", escaped)
	// Output: &quot;R&amp;D&quot; &lt;1&gt;
}
