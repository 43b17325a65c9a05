package quiz

import (
	"bytes"
	"fmt"
	"image/color"
	"math"
	"os"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/freshet-db/freshet/bench/internal/measure"
)

// A Panel is the curves of one set.
type Panel struct {
	Title  string
	Curves []*Curve
}

// styles differ in shape too, for readers who cannot tell the colours apart.
var styles = []draw.GlyphStyle{
	{Color: color.RGBA{0x00, 0x72, 0xb2, 0xff}, Radius: 3, Shape: draw.CircleGlyph{}},
	{Color: color.RGBA{0xd5, 0x5e, 0x00, 0xff}, Radius: 3, Shape: draw.BoxGlyph{}},
	{Color: color.RGBA{0x00, 0x9e, 0x73, 0xff}, Radius: 3, Shape: draw.PyramidGlyph{}},
	{Color: color.RGBA{0xcc, 0x79, 0xa7, 0xff}, Radius: 3, Shape: draw.CrossGlyph{}},
	{Color: color.RGBA{0x56, 0xb4, 0xe9, 0xff}, Radius: 3, Shape: draw.RingGlyph{}},
}

// Plot writes the panels side by side as SVG.
func Plot(path string, panels []Panel) error {
	canvas := vgsvg.New(vg.Length(360*len(panels)), 300)
	tiles := draw.Tiles{Rows: 1, Cols: len(panels)}
	for i, panel := range panels {
		p, err := panel.plot()
		if err != nil {
			return err
		}
		tile := tiles.At(draw.New(canvas), i, 0)
		tile.SetColor(color.White)
		tile.Fill(tile.Path())
		p.Draw(draw.Crop(tile, 8, -12, 8, -8))
	}
	var svg bytes.Buffer
	if _, err := canvas.WriteTo(&svg); err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o644)
}

func (pn Panel) plot() (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = pn.Title+", one thread", "Recall@10", "Queries/s"
	for _, style := range []*draw.TextStyle{&p.Title.TextStyle, &p.Legend.TextStyle,
		&p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label} {
		style.Font.Variant = "Sans"
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xdd}, color.Gray{0xdd}
	p.Add(grid)
	for i, c := range pn.Curves {
		var xys plotter.XYs
		for _, point := range c.Points {
			xys = append(xys, plotter.XY{X: nines(point.Recall), Y: point.Rate})
		}
		line, marks, err := plotter.NewLinePoints(xys)
		if err != nil {
			return nil, err
		}
		line.Color, line.Width, marks.GlyphStyle = styles[i].Color, 1.5, styles[i]
		p.Add(line, marks)
		p.Legend.Add(c.Name, line, marks)
	}

	var recalls, rates plot.ConstantTicks
	for _, recall := range []float64{0.2, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999} {
		recalls = append(recalls, plot.Tick{Value: nines(recall), Label: fmt.Sprint(recall)})
	}
	for power := 2.0; power <= 6; power++ {
		for _, lead := range []float64{1, 2, 5} {
			rate := lead * math.Pow(10, power)
			rates = append(rates, plot.Tick{Value: rate, Label: measure.Number(rate)})
		}
	}
	p.X.Min, p.X.Max = min(p.X.Min, nines(0.9)), max(p.X.Max, nines(0.995))
	p.Y.Min, p.Y.Max = p.Y.Min/1.5, p.Y.Max*1.5
	p.Legend.Left = true // the curves fall to the right
	p.X.Tick.Marker, p.Y.Tick.Marker, p.Y.Scale = recalls, rates, plot.LogScale{}
	return p, nil
}
