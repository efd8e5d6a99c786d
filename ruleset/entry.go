package ruleset

import (
	"fmt"
	"regexp"
	"strings"

	"qflow/internal/config"
	"qflow/internal/pattern"
	"qflow/internal/template"
)

// An entry of SelectedOutLink makes one sub-request, or one for each item.
type entry struct {
	// name is the link as written, unless linkTemplate picks it for each message.
	name             linkName
	linkTemplate     config.At[*template.Template]
	linkSubstitution *pattern.Substitution
	edit             template.Edit

	// link is the named link, and reach every link that the entry may pick.
	link  int
	reach []int
	// templated is false if the entry sends an unchanged copy to the named link.
	templated bool
}

// A selection is the value of SelectedOutLink.
type selection struct {
	entries []*entry
	// single is set if it was one name, with no list around it.
	single bool
}

var (
	entryType = config.Either(config.ObjectKind,
		config.Object("an entry of SelectedOutLink", (*entry).declare),
		config.Convert(linkNameType, func(name linkName) *entry { return &entry{name: name} }))

	selectionType = config.Type[selection]{
		Decode: func(d *config.Decoder, v config.Value) (selection, bool) {
			entries, ok := config.OneOrList(entryType).Decode(d, v)
			return selection{entries, v.Kind() == config.StringKind}, ok
		},
		Schema: config.OneOrList(entryType).Schema,
	}
)

func (e *entry) declare(k *config.Keys) {
	config.Key(k, "LinkTemplate", &e.linkTemplate, config.Located(template.Type), `The link's name, which may hold values of the message, as in "db_##zone##".`).Required()
	config.Key(k, "LinkSubstitution", &e.linkSubstitution, pattern.SubstitutionType, "An s/pattern/replacement/flags that is applied to the link's name.")
	e.edit.Declare(k)
}

// compile returns the entry with its links found.
func (e entry) compile(d *config.Decoder, l *links) entry {
	if t := e.linkTemplate; t.Set && e.linkSubstitution == nil {
		if name, constant := t.Value.Constant(); constant {
			e.name, e.linkTemplate = linkName{Value: name, Pos: t.Pos, Set: true}, config.At[*template.Template]{}
		}
	}
	e.templated = e.linkTemplate.Set || e.edit.FieldName() != ""
	e.link = l.collectible(d, "SelectedOutLink", e.name)
	if e.link != NoLink {
		e.reach = []int{e.link}
	} else if e.linkTemplate.Set {
		e.reach = l.where(e.couldName())
		if len(e.reach) == 0 && l.known() {
			d.Notef(e.linkTemplate.Pos, "LinkTemplate %q can name no collectible, so each message will fail; add its links to OutLink", e.linkTemplate.Value)
		}
	}
	return e
}

// couldName returns a test of whether some message could lead the entry to a link.
func (e *entry) couldName() func(link string) bool {
	var shape strings.Builder
	for _, part := range e.linkTemplate.Value.Parts() {
		if part.Field != nil {
			shape.WriteString(".*")
		}
		shape.WriteString(regexp.QuoteMeta(part.Literal))
	}
	names, err := regexp.Compile("(?s)^" + shape.String() + "$")
	if err != nil || e.linkSubstitution != nil {
		return func(string) bool { return true }
	}
	return names.MatchString
}

func (e entry) mayStall() bool {
	return e.edit.MayStall() || e.linkSubstitution != nil && e.linkSubstitution.MayStall()
}

func (e *entry) pickLink(s *template.Scope, l *links) (int, error) {
	if !e.linkTemplate.Set {
		return e.link, nil
	}
	name, err := e.linkTemplate.Value.Render(s)
	if err == nil && e.linkSubstitution != nil {
		name, err = e.linkSubstitution.Apply(name)
	}
	if err != nil {
		return NoLink, fmt.Errorf("cannot pick the link: %w", err)
	}
	link, found := l.collectibles[name]
	if !found {
		return NoLink, fmt.Errorf("LinkTemplate gives %.100q, which is no collectible", name)
	}
	return link, nil
}
