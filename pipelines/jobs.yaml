# Run with: s2superf batch jobs.yaml
# Keys are the options of `s2superf run`. Paths count from this file's folder.
version: 1

defaults:
  catalog: earth-search
  months: 3 # with no `end`, the window rolls forward with each run
  output: results

jobs:
  - name: polder
    aoi: ../aoi_examples/field.geojson

  - name: farm
    aoi: ../aoi_examples/farm.gpkg
    id_field: parcel
    products: [true-colour, ndvi, quality]
    indices: [ndre]
