package term

import "strings"

// pageRows is how many rows a table holds before it prints them. Later pages can only widen the columns.
const pageRows = 1000

// A Table prints aligned columns.
type Table struct {
	out    *Output
	right  []bool
	widths []int
	rows   [][]string
}

// Table begins a table. A heading that begins with > is that of a column aligned to the right.
func (o *Output) Table(headings ...string) *Table {
	t := &Table{out: o, right: make([]bool, len(headings)), widths: make([]int, len(headings))}
	names := make([]string, len(headings))
	for i, heading := range headings {
		names[i], t.right[i] = strings.CutPrefix(heading, ">")
	}
	t.Row(names...)
	return t
}

// Row adds a row, with a cell for each heading.
func (t *Table) Row(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Line(cell)
		t.widths[i] = max(t.widths[i], widthOf(row[i]))
	}
	if t.rows = append(t.rows, row); len(t.rows) == pageRows {
		t.End()
	}
}

// End prints the rows that the table holds.
func (t *Table) End() {
	for _, row := range t.rows {
		for i, cell := range row {
			if padding := strings.Repeat(" ", t.widths[i]-widthOf(cell)); t.right[i] {
				row[i] = padding + cell
			} else {
				row[i] = cell + padding
			}
		}
		t.out.line(strings.TrimRight(strings.Join(row, "  "), " "))
	}
	t.rows = t.rows[:0]
}
