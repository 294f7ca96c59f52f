<View>
  <Style>
    .page { display: flex; flex-wrap: wrap; gap: 12px; align-items: flex-start; }
    .scan { flex: 5 1 480px; min-width: 0; }
    .aside { flex: 2 1 300px; min-width: 0; }
    .card { border: 1px solid #8884; border-radius: 8px; padding: 8px 10px; margin-bottom: 8px; }
    .card input[type=range] { width: 70%; margin-right: 8px; }
    .card img { width: 100%; border-radius: 6px; }
    .card p { font-size: 13px; margin: 4px 0; }
    .card table { width: 100%; font-size: 13px; border-collapse: collapse; }
    .card td, .card th { padding: 3px 6px; text-align: left; border-bottom: 1px solid #8883; }
    .card td b { color: #d6249a; }
    .card .note { border-left: 4px solid #d6249a; padding: 4px 8px; font-size: 15px; }
    .card code { user-select: all; }
    .scan .lsf-label:nth-of-type(n + {{ buttons + 1 }}) { display: none; }
    .looks:not(:has(img)), .crop:not(:has(input:checked)) { display: none; }
    .crop .lsf-choice:not(:has(input:checked)), .crop .ant-radio, .crop .lsf-hint { display: none; }
    .crop .lsf-choice { pointer-events: none; }
    .crop label, .crop label span { display: block; margin: 0; padding: 0; }
    .crop img { aspect-ratio: {{ crop_size_px[0] }} / {{ crop_size_px[1] }}; object-fit: cover; }
  </Style>
  <View className="page">
    <View className="scan">
      <RectangleLabels name="box" toName="bev" strokeWidth="2" opacity="0.1" canRotate="true" smart="false">
        {%- for name, colour in colours.items() %}
        <Label value="{{ name }}" background="{{ colour }}"/>
        {%- endfor %}
      </RectangleLabels>
      <KeyPoint name="click" toName="bev" smartOnly="true"/>
      <Image name="bev" value="$bev" zoom="true" zoomControl="true" rotateControl="false" maxWidth="100%" maxHeight="66vh"/>
      <View className="card">
        <HyperText name="why" value="$why" inline="true" selectionEnabled="false"/>
      </View>
    </View>
    <View className="aside">
      <View className="card">
        <Choices name="extent" toName="bev" choice="single">
          <Choice value="{{ captions[partial] }}" alias="{{ partial }}" hotkey="p" hint="Right for a task that asks for a few boxes only, or if you stop halfway. A model's box counts only if it was asked about, changed or checked."/>
          <Choice value="{{ captions[complete] }}" alias="{{ complete }}" hotkey="shift+p" hint="The model will learn that all else is background. This is assumed, unless the task asks for a few boxes only."/>
        </Choices>
      </View>
      <View className="card" visibleWhen="region-selected" whenTagName="box">
        <View className="crop">
          <Header style="font-size: 13px; margin: 4px 0" value="Side and front as predicted, with z in metres"/>
          <Choices name="crop" toName="bev" perRegion="true" choice="single-radio" value="$crops"/>
        </View>
        <Header style="font-size: 13px; margin: 4px 0" value="Centre z (m)"/>
        <Number name="z" toName="bev" perRegion="true" slider="true" min="{{ z.low_m }}" max="{{ z.high_m }}" step="0.01"/>
        <Header style="font-size: 13px; margin: 4px 0" value="Height (m)"/>
        <Number name="height" toName="bev" perRegion="true" slider="true" min="{{ height.low_m }}" max="{{ height.high_m }}" step="0.01"/>
        <Choices name="flags" toName="bev" perRegion="true" choice="multiple" showInline="true">
          <Choice value="{{ flip }}" hotkey="x"/>
          <Choice value="{{ checked }}" hotkey="c" hint="It is right as it is. Needed only if some objects in the scan have no box."/>
        </Choices>
      </View>
      <View className="card looks">
        <HyperText name="looks" value="$looks" inline="true" clickableLinks="true" selectionEnabled="false"/>
      </View>
    </View>
  </View>
</View>
