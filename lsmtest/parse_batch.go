package lsmtest

import (
	"maps"
	"slices"
	"strconv"
)

func (p *parser) batch() Batch {
	var b Batch
	for more := true; more; more = p.accept(";") {
		if p.accept("advance") {
			b.Advances = append(b.Advances, Advance{p.text(), p.integer(), p.integer()})
		} else {
			b.Ops = append(b.Ops, p.op())
		}
	}
	return b
}

func (p *parser) op() Op {
	p.acceptNew("batch") // it tells a first operation from the step of that name
	op := Op{Kind: OpKind(p.peek())}
	if needs := opNeeds[op.Kind]; needs != base && !slices.Contains(AllCapabilities(), needs) {
		p.needsVersion2(strconv.Quote(p.peek()))
	} else if needs == base && op.Kind != OpUpsert && op.Kind != OpDelete {
		p.expected("a step")
	}
	if p.next(); op.Kind.defines() {
		s := step{verb: verb(op.Kind)}
		p.arguments(&s)
		return s.inBatch()
	}
	switch op.Table = p.tableName(); op.Kind {
	case OpTruncate:
	case OpDeleteWhere:
		p.expect("where")
		op.Where = p.filter(0)
	case OpReplace, OpMove:
		if op.Padding, op.Key = p.option("padded"), p.row(); p.accept("to") {
			op.Rows = p.rows()
		}
	default:
		if op.Padding, op.Rows = p.option("padded"), p.rows(); op.Kind == OpRequire {
			op.Where = p.where()
		}
	}
	return op
}

func (p *parser) alteration() Alteration {
	a := Alteration{Table: p.tableName(), Kind: oneOf(p,
		AddColumn, DropColumn, RenameColumn, WidenColumn, AddIndex, DropIndex, SetDefault, AllowNull, WidenKey, RenameTable, SetLifetime)}
	if alterNeeds[a.Kind] != nil {
		p.needsVersion2(strconv.Quote(string(a.Kind)))
	}
	switch a.Kind {
	case AddColumn:
		a.Column = p.column()
	case AddIndex, DropIndex:
		a.Index = p.index()
	case RenameColumn:
		a.Column.Name, a.NewName = p.name(), p.name()
		p.declare(a.NewName, p.floats[[2]string{a.Table, a.Column.Name}])
	case SetDefault:
		a.Column.Name = p.name()
		a.Column.Default = p.valueOf(a.Column.Name)
	case SetLifetime:
		a.Lifetime = p.lifetime()
	case RenameTable:
		a.NewName = p.tableName()
		for at, float := range maps.Clone(p.floats) {
			if at[0] == a.Table {
				p.declare(at[1], float)
			}
		}
	default:
		a.Column.Name = p.name()
	}
	return a
}
