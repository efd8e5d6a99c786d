package journal

// Memory is a [Journal] for virtual time, on one goroutine.
type Memory struct {
	// Later runs a function once the caller has returned.
	Later func(func())

	roots   int
	records map[Place]Record
	written int
}

// Planned implements [Journal].
func (m *Memory) Planned(tasks int) { m.roots = tasks }

// Write implements [Journal].
func (m *Memory) Write(r Record, stored func()) {
	if m.records == nil {
		m.records = map[Place]Record{}
	}
	m.written++
	r.Order = m.written
	m.records[r.Place] = r
	m.Later(stored)
}

// Flush implements [Journal].
func (m *Memory) Flush() (Tally, error) {
	tally := Tally{Total: m.roots}
	for place, r := range m.records {
		tally.Add(place, r.Summary)
	}
	return tally, nil
}

// Recall implements [Journal].
func (m *Memory) Recall(p Place) Summary { return m.records[p].Summary }

// Read implements [Journal].
func (m *Memory) Read(p Place) (Record, error) { return m.records[p], nil }

// NextRun makes the tasks that failed pending again.
func (m *Memory) NextRun() {
	for place, r := range m.records {
		if r.State == Failed {
			m.records[place] = Record{Summary: Summary{Attempts: r.Attempts}}
		}
	}
}
