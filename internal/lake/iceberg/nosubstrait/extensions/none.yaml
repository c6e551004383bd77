# substrait-go needs at least one file.
urn: extension:sinkd:none
