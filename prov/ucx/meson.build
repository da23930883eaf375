skipped = 'no sources'
