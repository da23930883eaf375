# Builds the example transport against an installed Weft:
#
#   make
#   FI_WEFT_TRANSPORT_PATH=$PWD weft-conformance --transport example

CFLAGS ?= -O2 -g -Wall

libweft-example.so: example.c
	$(CC) $(CFLAGS) $$(pkg-config --cflags weft) -D_GNU_SOURCE \
		-shared -fPIC -fvisibility=hidden $(LDFLAGS) -o $@ example.c
